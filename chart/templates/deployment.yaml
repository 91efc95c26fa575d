{{- $selector := include "joiner.selector" . | fromJson }}
{{- $controller := .Values.controller }}

{{- $pod := pick .Values "affinity" "dnsConfig" "dnsPolicy" "hostNetwork" "imagePullSecrets" "initContainers" "nodeSelector" "schedulerName" "topologySpreadConstraints" | deepCopy }}
{{- $_ := set $pod "securityContext" .Values.podSecurityContext }}
{{- $_ := set $pod "volumes" .Values.extraVolumes }}
{{- $_ := set $pod "terminationGracePeriodSeconds" (int .Values.terminationGracePeriodSeconds) }}
{{- /* A shadow must not preempt anything. */}}
{{- $_ := set $pod "priorityClassName" (and (not .Values.dryRun) .Values.priorityClassName) }}
{{- $hold := dict "key" "joiner.sh/held-for" "operator" "Exists" "effect" "NoSchedule" }}
{{- $_ := set $pod "tolerations" (append (.Values.tolerations | default list) $hold) }}

{{- $terms := $pod.topologySpreadConstraints | default list }}
{{- range pick ($pod.affinity | default dict) "podAffinity" "podAntiAffinity" | values | compact }}
{{- $terms = concat $terms (.requiredDuringSchedulingIgnoredDuringExecution | default list) }}
{{- range .preferredDuringSchedulingIgnoredDuringExecution }}
{{- $terms = append $terms .podAffinityTerm }}
{{- end }}
{{- end }}
{{- range $terms }}
{{- if not (hasKey . "labelSelector") }}
{{- $_ := set . "labelSelector" (dict "matchLabels" $selector) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "joiner.metadata" (dict "root" $) }}
spec:
  replicas: {{ .Values.dryRun | ternary 1 .Values.replicas }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- with .Values.strategy }}
  strategy: {{ toJson . }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge dict $selector (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "joiner.account" . | quote }}
      automountServiceAccountToken: true
      {{- range $field, $value := $pod }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: {{ $controller.containerName | default "controller" | quote }}
          image: {{ include "joiner.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/joiner-{{ .Values.provider }}]
          {{- if .Values.dryRun }}
          {{- /* A flag, since no variable can override it. */}}
          args: [--dry-run]
          {{- end }}
          env:
            {{- include "joiner.env" . | trim | nindent 12 }}
          {{- range $field, $value := dict "envFrom" $controller.envFrom "resources" $controller.resources "volumeMounts" $controller.extraVolumeMounts }}
          {{- if $value }}
          {{ $field }}: {{ toJson $value }}
          {{- end }}
          {{- end }}
          ports:
            - {name: http-metrics, containerPort: {{ $controller.metrics.port }}, protocol: TCP}
            - {name: http, containerPort: {{ $controller.healthProbe.port }}, protocol: TCP}
          {{- /* The ports open once the cloud has answered. */}}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
          {{- include "joiner.securityContext" . | nindent 10 }}
        {{- range $controller.sidecarContainer }}
        {{- $mounts := concat (.volumeMounts | default list) ($controller.extraVolumeMounts | default list) ($controller.sidecarVolumeMounts | default list) }}
        - {{ merge (dict "volumeMounts" $mounts) . | toJson }}
        {{- end }}
