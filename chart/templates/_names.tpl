{{/*
A release has the names and selector that Karpenter's chart would give it, so that upgrading that chart's release keeps
the Deployment, the IAM role's ServiceAccount and the scrape jobs. One with "joiner" in its name has names of its own,
and a shadow keeps those whatever overrides it inherits with Karpenter's values.
*/}}
{{- define "joiner.brand" -}}
{{ contains "joiner" .Release.Name | ternary "joiner" "karpenter" }}
{{- end }}

{{- define "joiner.name" -}}
{{ and (not .Values.dryRun) .Values.nameOverride | default (include "joiner.brand" .) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "joiner.fullname" -}}
{{- $name := include "joiner.name" . }}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- and (not .Values.dryRun) .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* A shadow never borrows Karpenter's account, which may write. */}}
{{- define "joiner.account" -}}
{{- if .Values.dryRun }}
{{- include "joiner.fullname" . }}
{{- else if .Values.serviceAccount.name }}
{{- .Values.serviceAccount.name }}
{{- else }}
{{- .Values.serviceAccount.create | ternary (include "joiner.fullname" .) "default" }}
{{- end }}
{{- end }}

{{- define "joiner.selector" -}}
{{ dict "app.kubernetes.io/name" (include "joiner.name" .) "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{/* Takes `root`, and optionally `name` or `suffix`, `namespace` (false for none), `labels` and `annotations`. */}}
{{- define "joiner.metadata" -}}
{{- $root := .root }}
{{- $labels := dict "helm.sh/chart" (print $root.Chart.Name "-" $root.Chart.Version | replace "+" "_") }}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $selector := include "joiner.selector" $root | fromJson }}
{{- $namespace := hasKey . "namespace" | ternary .namespace $root.Release.Namespace -}}
metadata:
  name: {{ .name | default (print (include "joiner.fullname" $root) (.suffix | default "")) | quote }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ merge $selector (.labels | default dict) ($root.Values.additionalLabels | default dict) $labels | toJson }}
  {{- with merge dict (.annotations | default dict) ($root.Values.additionalAnnotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
