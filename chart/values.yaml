# The cloud: `aws`, or `kwok` for the simulated one
provider: aws
# Shadow mode: one read-only replica that reports what it would do. The release's name must contain `joiner`
dryRun: false
crds:
  # Install the CRDs that the cluster lacks, and upgrade those that this release installed
  install: true
  # For Argo CD, where the chart cannot see who installed a CRD: upgrade all that exist. Leave it off beside Karpenter's
  assumeOwned: false

settings:
  # The EKS cluster's name. Required on AWS
  clusterName: ""
  # The API server's address, for new nodes. Empty: ask EKS
  clusterEndpoint: ""
  # The API server's CA in base64, for new nodes. Empty: the one that the controller trusts
  clusterCABundle: ""
  # The SQS queue of interruption messages. Empty: poll EC2 for spot notices
  interruptionQueue: ""
  # Do not call the pricing API
  isolatedVPC: false
  # Your flat discount off instances' prices, by capacity type, such as `on-demand=10%,spot=5%`
  negotiatedDiscount: ""
  # Take the Kubernetes version from EKS, not from the API server
  eksControlPlane: false
  # The share of an instance's memory that the kubelet never sees
  vmMemoryOverheadPercent: 0.075
  # Network interfaces that give pods no addresses
  reservedENIs: "0"
  # Do not try out a class's permissions with EC2's dry runs. It has nothing to do with `dryRun`
  disableDryRun: false
  # Launch nothing in a zone that is shifted away from
  enableZonalShift: false
  # How often AMIs are looked up again
  amiRefreshInterval: 1m
  # How often subnets are looked up again
  subnetRefreshInterval: 1m
  awsFeatureGates:
    # Accepted, with no effect
    nodeClassCEL: false
  # A batch of pending pods closes after this long without a new one
  batchIdleDuration: 1s
  # A batch of pending pods closes after this long at most
  batchMaxDuration: 10s
  # Whether pods' preferences may cause launches: `Respect` or `Ignore`
  preferencePolicy: Respect
  # What happens when `minValues` cannot be met: `Strict` or `BestEffort`
  minValuesPolicy: Strict
  # Launch nothing for pods that have resource claims
  ignoreDRARequests: false
  # Drop the metrics of single pods, nodes and conditions
  disableClusterStateObservability: false
  # kube-scheduler's `podTopologySpread.defaultConstraints`, as a map or as text
  schedulerConfig:
  # What a node costs beyond its price, which includes its disks, in dollars an hour
  nodeFixedCost: 0
  # The share of the removed nodes' price that consolidation must save
  consolidationMargin: 5%
  # A registered node that has not initialised after this long is replaced
  initializationTimeout: 1h
  featureGates:
    # Hold new nodes for the pods that are planned for them, and tell scale-downs which pods to stop
    podSteering: true
    # Evict at the pace of each workload's rollouts, and replace a last Ready pod first. With this and `podSteering` off, the controller may not patch pods
    rollingMoves: true
    # Launch into the reservations that classes select
    reservedCapacity: true
    # Avoid the spot offerings that the cluster has lost, and replace a node on a rebalance recommendation
    spotRisk: true
    # Replace a spot node with a cheaper one
    spotToSpotConsolidation: false
    # Replace nodes for any fault that the cloud lists, past `do-not-disrupt` and local volumes. Dead nodes go without it
    nodeRepair: false
    # Read NodeOverlays, and install their CRD
    nodeOverlay: false
    # Keep pools that have `replicas`
    staticCapacity: false
    # Read CapacityBuffers, and install their CRD
    capacityBuffer: false

# `debug`, `info` or `error`
logLevel: info
# `stdout`, `stderr` or files on a volume
logOutputPaths: [stdout]
# Where a failure to write the log goes
logErrorOutputPaths: [stderr]

controller:
  image:
    # Required in a checkout. Empty, or Karpenter's public image: the one that a released chart names
    repository: ""
    # Empty: the chart's version
    tag: ""
    # Pins the image, as `sha256:...`
    digest: ""
  # The name of the controller's container
  containerName: controller
  # More variables. They win over the chart's
  env: []
  # ConfigMaps and Secrets to take variables from
  envFrom: []
  # The container's requests and limits
  resources: {}
  # Only `appArmorProfile`, `seLinuxOptions` and `seccompProfile` can be set
  securityContext: {}
  # Mounts of `extraVolumes`, for the controller and its sidecars
  extraVolumeMounts: []
  # More containers
  sidecarContainer: []
  # Mounts for the sidecars alone
  sidecarVolumeMounts: []
  metrics:
    # The port of `/metrics`
    port: 8080
  healthProbe:
    # The port of `/healthz` and `/readyz`
    port: 8081

# One leads, and the others stand by
replicas: 2
# How many old ReplicaSets are kept
revisionHistoryLimit: 10
# The Deployment's strategy
strategy: {rollingUpdate: {maxUnavailable: 1}}
podDisruptionBudget:
  # Empty: `karpenter`, or the release's name if that contains `joiner`
  name: ""
  # Replicas that may be evicted at once
  maxUnavailable: 1

# When the kubelet pulls the image
imagePullPolicy: IfNotPresent
# Secrets to pull it with
imagePullSecrets: []
# More labels for the pods
podLabels: {}
# Annotations for the pods
podAnnotations: {}
# The pods' security context
podSecurityContext: {fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
# The pods' priority class
priorityClassName: system-cluster-critical
# Empty: Kubernetes' 30. A shutdown takes up to 20
terminationGracePeriodSeconds:
# Use the node's network
hostNetwork: false
# The node's resolver, since the cluster's DNS may itself be waiting for a node
dnsPolicy: Default
# The pods' DNS settings
dnsConfig: {}
# The scheduler of the pods
schedulerName: default-scheduler
# Containers that run first
initContainers:
# The pods' volumes
extraVolumes: []
# Labels that the pods' nodes must have
nodeSelector: {kubernetes.io/os: linux}
# The toleration of steering's holds is always added
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
# Not on Joiner's own nodes, and one replica on a node. A term with no `labelSelector` selects Joiner's pods
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]
# Evenly over zones. A constraint with no `labelSelector` selects Joiner's pods
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}

# Replaces `karpenter` or `joiner` in names and in `app.kubernetes.io/name`
nameOverride: ""
# Replaces the whole name of the Deployment, Service and ServiceAccount
fullnameOverride: ""
# More labels for every object but the pods
additionalLabels: {}
# Annotations for every object but the pods
additionalAnnotations: {}
serviceAccount:
  # False: use one that exists
  create: true
  # Empty: the Deployment's name, or `default` if none is created
  name: ""
  # Such as `eks.amazonaws.com/role-arn`
  annotations: {}
# More RBAC rules for the controller
additionalClusterRoleRules: []

service:
  # Annotations for the metrics Service
  annotations: {}
serviceMonitor:
  # Make a ServiceMonitor, if the cluster has that kind
  enabled: false
  # More labels for it
  additionalLabels: {}
  # Applied before a scrape
  relabelings: []
  # Applied to the samples
  metricRelabelings: []
  # More fields of its endpoint, such as `interval`
  endpointConfig: {}
  # The most samples that a scrape may have
  sampleLimit:
grafanaDashboard:
  # Put the dashboard into a ConfigMap
  enabled: false
  # The labels by which Grafana's sidecar finds it
  labels: {grafana_dashboard: "1"}
