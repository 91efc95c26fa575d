{{- /*
Templates, because Helm never upgrades what a chart's crds folder holds. Deleting a CRD deletes its objects, and deleting
a NodeClaim deletes its machine, so each is marked for Helm and Argo CD to keep. One that another owns is left as it is.
*/}}
{{- $isWanted := and .Values.crds.install (not .Values.dryRun) }}
{{- $otherGroup := eq .Values.provider "aws" | ternary "karpenter.kwok.sh" "karpenter.k8s.aws" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $found := dict "root" $ "object" (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- if and $isWanted (ne $crd.spec.group $otherGroup) (or (not $found.object) (include "joiner.owns" $found)) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
{{ include "joiner.metadata" (dict "root" $ "name" $crd.metadata.name "namespace" false "annotations" (merge $keep ($crd.metadata.annotations | default dict))) }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- else }}
{{- include "joiner.refuseToDelete" $found }}
{{- end }}
{{- else }}
{{- fail "the chart's folder `definitions` is empty. It is a link to crds/yaml: use a checkout that has symbolic links" }}
{{- end }}
