{{/* Takes `root` and an `object` of the cluster. Not empty if it belongs to this release. */}}
{{- define "joiner.owns" -}}
{{- $marks := dig "metadata" "annotations" dict .object }}
{{- $owner := print (get $marks "meta.helm.sh/release-namespace") "/" (get $marks "meta.helm.sh/release-name") }}
{{- if eq $owner (print .root.Release.Namespace "/" .root.Release.Name) }}true{{ end }}
{{- end }}

{{/*
Takes `root` and an `object` of the cluster that nodes depend on, and that this chart does not render. An upgrade deletes
what the release held before and holds no more. Within an umbrella chart, another part may still render it.
*/}}
{{- define "joiner.refuseToDelete" -}}
{{- $isKept := eq (dig "metadata" "annotations" "helm.sh/resource-policy" "" .object) "keep" }}
{{- if and .root.Release.IsUpgrade .root.Chart.IsRoot (include "joiner.owns" .) (not $isKept) }}
{{- $title := print (lower .object.kind) "/" .object.metadata.name }}
{{- fail (print "this upgrade would delete " $title ", which the release holds, and nodes with it. To keep it: kubectl annotate " $title " helm.sh/resource-policy=keep") }}
{{- end }}
{{- end }}
