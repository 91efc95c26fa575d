{{- /*
Templates, because Helm never upgrades what a chart's crds folder holds. Deleting a CRD deletes its objects, and deleting
a NodeClaim deletes its machine, so each is marked for Helm and Argo CD to keep. One that another owns is left as it is.
*/}}
{{- $isWanted := and .Values.crds.install (not .Values.dryRun) }}
{{- $otherGroup := eq .Values.provider "aws" | ternary "karpenter.kwok.sh" "karpenter.k8s.aws" }}
{{- $gates := dict "CapacityBuffer" "capacityBuffer" "NodeOverlay" "nodeOverlay" }}
{{- $pools := dict "root" $ "object" (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodepools.karpenter.sh") }}
{{- $hasKarpentersCRDs := and $pools.object (not (include "joiner.owns" $pools)) }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $found := dict "root" $ "object" (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- /* Under Argo CD, `lookup` finds nothing, and only the capabilities show that a CRD exists. */}}
{{- $isServed := $.Capabilities.APIVersions.Has (print $crd.spec.group "/" (first $crd.spec.versions).name "/" $crd.spec.names.kind) }}
{{- $isOurs := or (include "joiner.owns" $found) (and $isServed (not $found.object) $.Values.crds.assumeOwned) }}
{{- $gate := get $gates $crd.spec.names.kind }}
{{- $isNeeded := or (not $gate) (eq "true" (include "joiner.setting" (dict "root" $ "value" (get ($.Values.settings.featureGates | default dict) $gate)))) }}
{{- if and $isWanted (ne $crd.spec.group $otherGroup) (or $isOurs (and $isNeeded (not $found.object) (not $isServed))) }}
{{- $keep := dict "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- /* A later release of Karpenter's CRD chart brings the optional ones too, and Helm will not install over ours. */}}
{{- if not (and $gate $hasKarpentersCRDs) }}
{{- $_ := set $keep "helm.sh/resource-policy" "keep" }}
{{- end }}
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
{{- fail "the chart's folder `definitions` is empty. Copy the chart again, with all its folders" }}
{{- end }}
