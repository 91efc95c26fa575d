- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: main}
  spec:
    weight: 10
    limits: {cpu: "64", nodes: 9}
    disruption:
      consolidateAfter: 30s
      budgets: [{nodes: "50%"}, {nodes: "0", schedule: "0/15 1-3 * * mon-fri", duration: 10m}]
    template:
      spec:
        nodeClassRef: &class {group: cloud.test, kind: Class, name: default}
        expireAfter: 720h
        taints: [{key: tier, value: "3", effect: NoSchedule}]
        requirements:
          - {key: cpus, operator: Gt, values: ["1"]}
          - {key: cpus, operator: Lte, values: ["8"]}
          - {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 1}
          - {key: team, operator: NotIn, values: [ads]}
          - {key: rack, operator: Lt, values: ["4"]}

- apiVersion: karpenter.sh/v1alpha1
  kind: NodeOverlay
  metadata: {name: discount}
  spec:
    weight: 1
    requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c4, c8]}]
    priceAdjustment: "-10%"
    capacity: {example.com/seat: "2"}

- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    name: old
    creationTimestamp: &then "2026-01-04T12:00:00Z"
    labels: &labels
      {karpenter.sh/nodepool: main, node.kubernetes.io/instance-type: c8, topology.kubernetes.io/zone: a,
       karpenter.sh/capacity-type: on-demand, kubernetes.io/hostname: old, cpus: "8", rack: "1"}
  spec: {nodeClassRef: *class, requirements: [], expireAfter: 720h, terminationGracePeriod: 1h}
  status:
    providerID: old
    lastPodEventTime: *then
    conditions:
      - {type: Registered, status: "True", lastTransitionTime: *then}
      - {type: Initialized, status: "True", lastTransitionTime: *then}

- apiVersion: v1
  kind: Node
  metadata: {name: old, labels: *labels}
  spec: {providerID: old}
  status:
    capacity: &room {cpu: "8", memory: 32Gi, pods: "20"}
    allocatable: *room
    conditions: [{type: Ready, status: "True"}]

- apiVersion: v1
  kind: Namespace
  metadata: {name: default, labels: {team: shop}}

- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: db}
  spec:
    maxUnavailable: "50%"
    selector: &db {matchExpressions: [{key: app, operator: In, values: [db]}, {key: canary, operator: DoesNotExist}]}
  status: {disruptionsAllowed: 1}

- apiVersion: v1
  kind: Pod
  metadata:
    name: db
    uid: db
    labels: {app: db}
    annotations: {karpenter.sh/do-not-disrupt: 1h, controller.kubernetes.io/pod-deletion-cost: "5"}
  spec:
    nodeName: old
    containers: &containers [{resources: {requests: {cpu: 500m, memory: 1Gi}}, ports: [{hostPort: 80}]}]
    tolerations: &tolerations [{key: tier, operator: Gt, value: "2", effect: NoSchedule}]
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *db}]
  status: {phase: Running, startTime: *then}

- apiVersion: v1
  kind: Pod
  metadata: {name: web, uid: web, labels: {app: web, version: "2"}}
  spec:
    priority: 100
    containers: *containers
    tolerations: *tolerations
    nodeSelector: {karpenter.sh/capacity-type: on-demand}
    topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        minDomains: 2
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        labelSelector: &web {matchLabels: {app: web}}
        matchLabelKeys: [version]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: cpus, operator: Gt, values: ["2"]}, {key: rack, operator: Lt, values: ["3"]}]
            - matchExpressions: [{key: team, operator: Exists}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 5, preference: {matchExpressions: [{key: rack, operator: NotIn, values: ["0", "1"]}]}}
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: topology.kubernetes.io/zone, labelSelector: *db, namespaceSelector: {matchLabels: {team: shop}}}
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            podAffinityTerm: {topologyKey: rack, labelSelector: *web, namespaces: [default], mismatchLabelKeys: [version]}
  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
