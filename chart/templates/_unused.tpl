{{/* The keys of values.yaml, by the path of their map, and Helm's `global`. A template cannot read that file. */}}
{{- define "joiner.keys" -}}
"": additionalAnnotations additionalClusterRoleRules additionalLabels affinity controller crds dnsConfig dnsPolicy dryRun
  extraVolumes fullnameOverride global grafanaDashboard hostNetwork imagePullPolicy imagePullSecrets initContainers
  logErrorOutputPaths logLevel logOutputPaths nameOverride nodeSelector podAnnotations podDisruptionBudget podLabels
  podSecurityContext priorityClassName provider replicas revisionHistoryLimit schedulerName service serviceAccount
  serviceMonitor settings strategy terminationGracePeriodSeconds tolerations topologySpreadConstraints
controller.: containerName env envFrom extraVolumeMounts healthProbe image metrics resources securityContext
  sidecarContainer sidecarVolumeMounts
controller.healthProbe.: port
controller.image.: digest repository tag
controller.metrics.: port
controller.securityContext.: appArmorProfile seLinuxOptions seccompProfile
crds.: assumeOwned install
grafanaDashboard.: enabled labels
podDisruptionBudget.: maxUnavailable name
service.: annotations
serviceAccount.: annotations create name
serviceMonitor.: additionalLabels enabled endpointConfig metricRelabelings relabelings sampleLimit
{{- $variables := include "joiner.variables" . | fromYaml }}
settings.: {{ keys $variables.core $variables.aws | join " " }}
settings.awsFeatureGates.: nodeClassCEL
settings.featureGates.: capacityBuffer nodeOverlay nodeRepair podSteering reservedCapacity rollingMoves spotRisk
  spotToSpotConsolidation staticCapacity
{{- end }}

{{/* Takes those `keys`, a `path` and the `values` at it. Gives a paragraph for each value that nothing reads. */}}
{{- define "joiner.unused" -}}
{{- range $key, $value := .values }}
{{- $inner := print $.path $key "." }}
{{- if not (has $key (get $.keys $.path | splitList " ")) }}

Warning: {{ $.path }}{{ $key }} has no effect.
{{- else if hasKey $.keys $inner }}
{{- include "joiner.unused" (dict "keys" $.keys "path" $inner "values" $value) }}
{{- end }}
{{- end }}
{{- end }}
