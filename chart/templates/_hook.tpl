{{/*
A Job that runs the controller's image as a Helm hook, with an account of its own. Takes `root`, `name`, `hook`, the
container's `args` and `resources`, the account's `rules`, and `isFinal` if a failure is its answer and not worth a retry.
*/}}
{{- define "joiner.hook" -}}
{{- $job := . }}
{{- with $root := .root }}
{{- $name := print (include "joiner.fullname" . | trunc (sub 62 (len $job.name) | int) | trimSuffix "-") "-" $job.name }}
{{- $hook := dict "helm.sh/hook" $job.hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $before := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: v1
kind: ServiceAccount
{{ include "joiner.metadata" (dict "root" $root "name" $name "annotations" $before) }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "joiner.metadata" (dict "root" $root "name" $name "namespace" false "annotations" $before) }}
rules: {{ toJson $job.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "joiner.metadata" (dict "root" $root "name" $name "namespace" false "annotations" $before) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
{{- $pod := pick .Values "dnsConfig" "dnsPolicy" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" | deepCopy }}
{{- $_ := set $pod "securityContext" .Values.podSecurityContext }}
{{- /* Every node that has room may have a taint or a cordon of ours. */}}
{{- $tolerations := .Values.tolerations | default list }}
{{- range list "joiner.sh/held-for" "karpenter.sh/disrupted" "node.kubernetes.io/unschedulable" }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- $_ := set $pod "tolerations" $tolerations }}
apiVersion: batch/v1
kind: Job
{{ include "joiner.metadata" (dict "root" $root "name" $name "annotations" $hook) }}
spec:
  # Within the five minutes for which Helm waits.
  activeDeadlineSeconds: 280
  {{- if $job.isFinal }}
  backoffLimit: 0
  {{- end }}
  template:
    spec:
      restartPolicy: {{ $job.isFinal | empty | ternary "OnFailure" "Never" }}
      serviceAccountName: {{ quote $name }}
      automountServiceAccountToken: true
      {{- range $field, $value := $pod }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: {{ $job.name }}
          image: {{ include "joiner.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/joiner-{{ .Values.provider }}]
          args: {{ toJson $job.args }}
          {{- with $job.resources }}
          resources: {{ toJson . }}
          {{- end }}
          {{- include "joiner.securityContext" . | nindent 10 }}
{{- end }}
{{- end }}
