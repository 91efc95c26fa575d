{{- /*
An uninstall takes the controller's permissions away before it can lift its taints and cordons, and the controller may be
dead. So a Job with an account of its own does that afterwards. Argo CD runs it as a PostDelete hook.
*/}}
{{- if not .Values.dryRun }}
{{- $name := print (include "joiner.fullname" . | trunc 54 | trimSuffix "-") "-clean-up" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $before := merge (dict "helm.sh/hook-weight" "-1") $hook }}
apiVersion: v1
kind: ServiceAccount
{{ include "joiner.metadata" (dict "root" $ "name" $name "annotations" $before) }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "joiner.metadata" (dict "root" $ "name" $name "namespace" false "annotations" $before) }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-leader-election], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "joiner.metadata" (dict "root" $ "name" $name "namespace" false "annotations" $before) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
---
{{- $pod := pick .Values "dnsConfig" "dnsPolicy" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" | deepCopy }}
{{- $_ := set $pod "securityContext" .Values.podSecurityContext }}
{{- /* Every node that has room may be one that it has to clean. */}}
{{- $tolerations := .Values.tolerations | default list }}
{{- range list "joiner.sh/held-for" "karpenter.sh/disrupted" "node.kubernetes.io/unschedulable" }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists" "effect" "NoSchedule") }}
{{- end }}
{{- $_ := set $pod "tolerations" $tolerations }}
apiVersion: batch/v1
kind: Job
{{ include "joiner.metadata" (dict "root" $ "name" $name "annotations" $hook) }}
spec:
  # Within the five minutes for which Helm waits.
  activeDeadlineSeconds: 280
  template:
    spec:
      restartPolicy: OnFailure
      serviceAccountName: {{ quote $name }}
      automountServiceAccountToken: true
      {{- range $field, $value := $pod }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: clean-up
          image: {{ include "joiner.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/joiner-{{ .Values.provider }}]
          args: [--clean-up]
          {{- with .Values.controller.resources }}
          resources: {{ toJson . }}
          {{- end }}
          {{- include "joiner.securityContext" . | nindent 10 }}
{{- end }}
