{{- /*
Templates, because Helm never upgrades what a chart's crds folder holds. Deleting a CRD deletes its objects, and deleting
a NodeClaim deletes its machine, so each is marked for Helm and Argo CD to keep. One that another owns is left as it is.
*/}}
{{- if and .Values.crds.install (not .Values.dryRun) }}
{{- $otherGroup := eq .Values.provider "aws" | ternary "karpenter.kwok.sh" "karpenter.k8s.aws" }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $found := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $found }}
{{- $owner := print (get $marks "meta.helm.sh/release-namespace") "/" (get $marks "meta.helm.sh/release-name") }}
{{- if and (ne $crd.spec.group $otherGroup) (or (not $found) (eq $owner (print $.Release.Namespace "/" $.Release.Name))) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
---
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
{{ include "joiner.metadata" (dict "root" $ "name" $crd.metadata.name "namespace" false "annotations" (merge $keep ($crd.metadata.annotations | default dict))) }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
