{{- /*
Argo CD tells the chart which kinds the cluster has, but `lookup` finds nothing. So a Job makes the check that
validation.yaml cannot: that the switch deletes no NodePool or class. Argo CD runs it as a PreSync hook.
*/}}
{{- define "joiner.checkSwitchRules" -}}
- {apiGroups: [apps], resources: [deployments], resourceNames: [{{ include "joiner.fullname" . | quote }}], verbs: [get]}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
- {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list]}
{{- end }}

{{- $hasKinds := and (.Capabilities.APIVersions.Has "karpenter.sh/v1/NodePool") (.Capabilities.APIVersions.Has "karpenter.k8s.aws/v1/EC2NodeClass") }}
{{- if and $hasKinds (eq .Values.provider "aws") .Chart.IsRoot (not .Values.dryRun) }}
{{- if not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodepools.karpenter.sh") }}
{{- $rules := include "joiner.checkSwitchRules" . | fromYamlArray }}
{{- $args := list (print "--check-switch=" (include "joiner.fullname" .)) }}
{{- /* Not the controller's: at its priority, a large request would preempt pods at every sync. */}}
{{- $resources := dict "requests" (dict "cpu" "10m" "memory" "64Mi") "limits" (dict "memory" "256Mi") }}
{{ include "joiner.hook" (dict "root" $ "name" "check-switch" "hook" "pre-upgrade" "args" $args "resources" $resources "rules" $rules "isFinal" true) }}
{{- end }}
{{- end }}
