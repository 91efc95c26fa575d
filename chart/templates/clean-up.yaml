{{- /*
An uninstall takes the controller's permissions away before it can remove its taints and cordons and put detached pods
back, and the controller may be dead. So a Job with an account of its own does that afterwards. Argo CD runs it as a PostDelete hook.
*/}}
{{- define "joiner.cleanUpRules" -}}
- {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
{{- if ne (include "joiner.setting" (dict "root" $ "value" (.Values.settings.featureGates).rollingMoves)) "false" }}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
{{- end }}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-leader-election], verbs: [list]}
{{- end }}

{{- if not .Values.dryRun }}
{{- $rules := include "joiner.cleanUpRules" . | fromYamlArray }}
{{ include "joiner.hook" (dict "root" $ "name" "clean-up" "hook" "post-delete" "args" (list "--clean-up") "resources" .Values.controller.resources "rules" $rules) }}
{{- end }}
