{{/* The variable of each value under `settings`. */}}
{{- define "joiner.variables" -}}
core:
  batchIdleDuration: BATCH_IDLE_DURATION
  batchMaxDuration: BATCH_MAX_DURATION
  consolidationMargin: CONSOLIDATION_MARGIN
  disableClusterStateObservability: DISABLE_CLUSTER_STATE_OBSERVABILITY
  featureGates: FEATURE_GATES
  ignoreDRARequests: IGNORE_DRA_REQUESTS
  initializationTimeout: INITIALIZATION_TIMEOUT
  minValuesPolicy: MIN_VALUES_POLICY
  nodeFixedCost: NODE_FIXED_COST
  preferencePolicy: PREFERENCE_POLICY
  schedulerConfig: SCHEDULER_CONFIG
aws:
  amiRefreshInterval: AMI_REFRESH_INTERVAL
  awsFeatureGates: AWS_FEATURE_GATES
  clusterCABundle: CLUSTER_CA_BUNDLE
  clusterEndpoint: CLUSTER_ENDPOINT
  clusterName: CLUSTER_NAME
  disableDryRun: DISABLE_DRY_RUN
  eksControlPlane: EKS_CONTROL_PLANE
  enableZonalShift: ENABLE_ZONAL_SHIFT
  interruptionQueue: INTERRUPTION_QUEUE
  isolatedVPC: ISOLATED_VPC
  negotiatedDiscount: NEGOTIATED_DISCOUNT
  reservedENIs: RESERVED_ENIS
  subnetRefreshInterval: SUBNET_REFRESH_INTERVAL
  vmMemoryOverheadPercent: VM_MEMORY_OVERHEAD_PERCENT
kwok: {}
{{- end }}

{{/* Takes `root` and `value`. False and 0 are kept, and text may be a template, as in an umbrella chart. */}}
{{- define "joiner.setting" -}}
{{- if kindIs "string" .value }}
{{- tpl .value .root }}
{{- else if not (kindIs "invalid" .value) }}
{{- toJson .value }}
{{- end }}
{{- end }}

{{- define "joiner.gates" -}}
{{- $entries := list }}
{{- range $gate, $value := .value }}
{{- with include "joiner.setting" (dict "root" $.root "value" $value) }}
{{- $entries = append $entries (print (title $gate) "=" .) }}
{{- end }}
{{- end }}
{{- join "," $entries }}
{{- end }}

{{- define "joiner.env" -}}
{{- $env := dict "LOG_LEVEL" .Values.logLevel }}
{{- $_ := set $env "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths) }}
{{- $_ := set $env "LOG_ERROR_OUTPUT_PATHS" (join "," .Values.logErrorOutputPaths) }}
{{- $_ := set $env "METRICS_PORT" (toString .Values.controller.metrics.port) }}
{{- $_ := set $env "HEALTH_PROBE_PORT" (toString .Values.controller.healthProbe.port) }}
{{- $variables := include "joiner.variables" . | fromYaml }}
{{- range $key, $name := merge $variables.core (get $variables .Values.provider) }}
{{- $form := hasSuffix "Gates" $key | ternary "joiner.gates" "joiner.setting" }}
{{- $_ := set $env $name (include $form (dict "root" $ "value" (index $.Values.settings $key))) }}
{{- end }}
{{- /* A server-side apply refuses a name that comes twice. */}}
{{- range .Values.controller.env }}
{{- $_ := unset $env .name }}
{{- end }}
{{- range $name, $value := $env }}
{{- if $value }}
- {{ dict "name" $name "value" $value | toJson }}
{{- end }}
{{- end }}
{{- range .Values.controller.env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* Not empty if the values, kept from Karpenter's release, name its public image. */}}
{{- define "joiner.hasKarpentersImage" -}}
{{- if eq (toString .Values.controller.image.repository) "public.ecr.aws/karpenter/controller" }}true{{ end }}
{{- end }}

{{- define "joiner.image" -}}
{{- $image := include "joiner.hasKarpentersImage" . | empty | ternary .Values.controller.image dict }}
{{- $repository := $image.repository | default (index .Chart.Annotations "joiner.sh/image") }}
{{- if not $repository }}
{{- fail "this copy of the chart has no image of its own. Set controller.image.repository to an image of Joiner" }}
{{- end }}
{{- /* Whoever mirrors images may not be able to pull the chart's own, so that is no fallback. */}}
{{- $tag := toString ($image.tag | default "") }}
{{- if and (regexMatch "(^|/)karpenter([/-]controller)?$" $repository) (not (contains "joiner" (print $repository $tag))) (ne $tag .Chart.AppVersion) }}
{{- fail (print $repository " looks like a mirror of Karpenter's image. Set controller.image.repository to an image of Joiner, or if this is one, put joiner in its tag") }}
{{- end }}
{{- $repository }}:{{ $tag | default .Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "joiner.securityContext" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  {{- range $field, $value := pick (.Values.controller.securityContext | default dict) "appArmorProfile" "seLinuxOptions" "seccompProfile" }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
{{- end }}
