apiVersion: v1
kind: Service
{{ include "joiner.metadata" (dict "root" $ "annotations" .Values.service.annotations) }}
spec:
  selector: {{ include "joiner.selector" . }}
  ports:
    - {name: http-metrics, port: {{ .Values.controller.metrics.port }}, targetPort: http-metrics, protocol: TCP}

{{- $monitor := .Values.serviceMonitor }}
{{- if and $monitor.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- $endpoint := dict "port" "http-metrics" "path" "/metrics" }}
{{- range $field, $rules := pick $monitor "relabelings" "metricRelabelings" }}
{{- if $rules }}
{{- $_ := set $endpoint $field $rules }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "joiner.metadata" (dict "root" $ "labels" $monitor.additionalLabels) }}
spec:
  namespaceSelector: {matchNames: [{{ quote .Release.Namespace }}]}
  selector:
    matchLabels: {{ include "joiner.selector" . }}
  {{- with $monitor.sampleLimit }}
  sampleLimit: {{ int64 . }}
  {{- end }}
  endpoints:
    - {{ mergeOverwrite $endpoint ($monitor.endpointConfig | default dict) | toJson }}
{{- end }}

{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "joiner.metadata" (dict "root" $ "suffix" "-dashboard" "labels" .Values.grafanaDashboard.labels) }}
data:
  joiner.json: {{ .Files.Get "dashboards/joiner.json" | toJson }}
{{- end }}
