{{- if not .Values.dryRun }}
{{- $brand := include "joiner.brand" . }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "joiner.metadata" (dict "root" $ "name" (.Values.podDisruptionBudget.name | default (eq $brand "joiner" | ternary .Release.Name $brand))) }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{ include "joiner.selector" . }}
{{- end }}
