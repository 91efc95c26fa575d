# Values of a long-lived Karpenter release: most keys of its chart, some from older versions, some as Terraform writes them.
global: {cluster: shop}
fullnameOverride: karpenter
additionalLabels: {team: platform}
additionalAnnotations: {note: 'it''s "quoted": {{ and }} braced'}
podLabels: {tier: system}
podAnnotations: {prometheus.io/scrape: "true"}
replicas: "2"
terminationGracePeriodSeconds: 45
dnsPolicy: Default
dnsConfig: {options: [{name: ndots, value: "1"}]}
initContainers: {}
imagePullSecrets: [{name: mirror}]
podDisruptionBudget: {name: karpenter, maxUnavailable: 50%}
serviceAccount:
  name: karpenter
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/karpenter"}
additionalClusterRoleRules: [{apiGroups: [example.com], resources: [widgets], verbs: [update]}]
service: {annotations: {scraped: "yes"}}
serviceMonitor:
  enabled: true
  additionalLabels: {release: prometheus}
  metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: karpenter_pods_state}]
  endpointConfig: {interval: 15s}
  sampleLimit: 2000000
affinity:
  podAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: topology.kubernetes.io/region}}
      - {weight: 1, podAffinityTerm: {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: dns}}}}
extraVolumes: [{name: logs, emptyDir: {}}, {name: cache, emptyDir: {}}]
webhook: {enabled: false, port: 8443}
logConfig: {enabled: false}
logOutputPaths: [stdout, /logs/karpenter.log]
controller:
  image: {repository: registry.example/karpenter/controller, tag: 1.13.0, digest: "sha256:0123"}
  env: [{name: AWS_REGION, value: eu-west-1}, {name: LOG_LEVEL, value: debug}]
  envFrom: [{configMapRef: {name: proxy}}]
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 1Gi}}
  securityContext: {appArmorProfile: {}, seccompProfile: {type: RuntimeDefault}}
  extraVolumeMounts: [{name: logs, mountPath: /logs}]
  sidecarVolumeMounts: [{name: cache, mountPath: /cache}]
  sidecarContainer:
    - name: shipper
      image: shipper
      securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  metrics: {port: 8000}
settings:
  clusterName: "{{ .Values.global.cluster }}"
  interruptionQueue: shop-interruptions
  isolatedVPC: "true"
  vmMemoryOverheadPercent: 0
  reservedENIs: 1
  ignoreDRARequests: false
  assumeRoleDuration: 15m
  featureGates: {drift: true, spotToSpotConsolidation: true, reservedCapacity: "false"}
