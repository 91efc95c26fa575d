{{- /* Refuses values with which a release would do what its user did not mean. Helm renders the last name first. */}}
{{- if not .Values.provider }}
{{- fail "provider is not set, because --reuse-values drops this chart's defaults. Use --reset-then-reuse-values, or -f" }}
{{- end }}

{{- range concat (without (keys .Values) "dryRun") (keys .Values.settings .Values.controller) }}
{{- if regexMatch "^(?i)(dry.?run|shadow(.?mode)?)$" . }}
{{- fail (print "the value " . " would be ignored, and Joiner would act on the cluster. For shadow mode set dryRun=true, at the top level") }}
{{- end }}
{{- end }}

{{- if and .Values.dryRun (ne (include "joiner.brand" .) "joiner") }}
{{- fail (print "dryRun would replace the autoscaler of release " .Release.Name " with one that does nothing. Install a release whose name contains joiner, such as joiner-shadow") }}
{{- end }}

{{- if and (contains "joiner" .Release.Name) (contains "shadow" .Release.Name) (not .Values.dryRun) }}
{{- fail (print "release " .Release.Name " is named as a shadow, and would act on the cluster. Set dryRun=true, in every upgrade too") }}
{{- end }}

{{- if and (eq .Values.provider "aws") (not (include "joiner.setting" (dict "root" $ "value" .Values.settings.clusterName))) }}
{{- fail "settings.clusterName is empty. Set it to the name of the EKS cluster" }}
{{- end }}

{{- range .Values.controller.env }}
{{- if and (eq .name "DISABLE_LEADER_ELECTION") (regexMatch "^(?i)(1|t|true)$" (toString .value)) (gt (int $.Values.replicas) 1) (not $.Values.dryRun) }}
{{- fail "with DISABLE_LEADER_ELECTION every replica would launch and delete nodes. Remove it from controller.env, or set replicas=1" }}
{{- end }}
{{- end }}

{{- /* Many install Karpenter from a chart of their own that also holds their pools. */}}
{{- range $kind, $api := dict "NodePool" "karpenter.sh/v1" "EC2NodeClass" "karpenter.k8s.aws/v1" }}
{{- if $.Capabilities.APIVersions.Has (print $api "/" $kind) }}
{{- range (lookup $api $kind "" "").items }}
{{- include "joiner.refuseToDelete" (dict "root" $ "object" .) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A lease excludes only the controllers of its own namespace. */}}
{{- if not .Values.dryRun }}
{{- range (lookup "coordination.k8s.io/v1" "Lease" "" "").items }}
{{- if and (eq .metadata.name "karpenter-leader-election") (ne .metadata.namespace $.Release.Namespace) .spec.holderIdentity .spec.renewTime }}
{{- if lt (sub (now | unixEpoch) (toDate "2006-01-02T15:04:05Z07:00" .spec.renewTime | unixEpoch)) 60 }}
{{- fail (print .spec.holderIdentity " leads from namespace " .metadata.namespace ", and both would launch and delete nodes. Install into that namespace, or stop it first") }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
