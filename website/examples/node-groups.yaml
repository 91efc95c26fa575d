# A made-up EKS cluster on managed node groups, with neither Joiner nor Karpenter in it.
# It has the form of `kubectl get -o yaml`, cut down to the fields that matter.
apiVersion: v1
kind: List
items:
  - &node
    apiVersion: v1
    kind: Node
    metadata:
      name: web-a
      labels: &web
        eks.amazonaws.com/capacityType: ON_DEMAND
        eks.amazonaws.com/nodegroup: web
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: web-a
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m5.2xlarge
        topology.kubernetes.io/zone: eu-west-1a
    status:
      capacity: {cpu: "8", memory: 31500Mi, pods: "58"}
      allocatable: {cpu: 7910m, memory: 30500Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - <<: *node
    metadata:
      name: web-b
      labels: {<<: *web, kubernetes.io/hostname: web-b, topology.kubernetes.io/zone: eu-west-1b}
  - <<: *node
    metadata:
      name: web-c
      labels: {<<: *web, kubernetes.io/hostname: web-c}
  - <<: *node
    metadata:
      name: batch-a
      labels: {<<: *web, kubernetes.io/hostname: batch-a, eks.amazonaws.com/nodegroup: batch}
    spec:
      taints: [{key: dedicated, value: batch, effect: NoSchedule}]
  - <<: *node
    metadata:
      name: lab-a
      labels:
        <<: *web
        eks.amazonaws.com/nodegroup: lab
        kubernetes.io/hostname: lab-a
        node.kubernetes.io/instance-type: z9.preview
    spec:
      taints: [{key: dedicated, value: lab, effect: NoSchedule}]

  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-0
      namespace: shop
      labels: {app: storefront}
      ownerReferences: &storefront [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront, uid: storefront, controller: true}]
    spec:
      nodeName: web-a
      containers: &containers
        - {name: main, image: example.com/shop/app:1.0, resources: {requests: {cpu: 800m, memory: 1Gi}}}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-1
      namespace: shop
      labels: {app: storefront}
      ownerReferences: *storefront
    spec: {nodeName: web-b, containers: *containers}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: ledger-0
      namespace: shop
      labels: {app: ledger}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ledger, uid: ledger, controller: true}]
    spec: {nodeName: web-c, containers: *containers}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: report-0
      namespace: shop
      labels: {app: report}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: report, uid: report, controller: true}]
    spec:
      nodeName: batch-a
      nodeSelector: {eks.amazonaws.com/nodegroup: batch}
      tolerations: [{key: dedicated, value: batch}]
      containers: *containers
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: ledger, namespace: shop}
    spec:
      maxUnavailable: 0
      selector: {matchLabels: {app: ledger}}
    status: {currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 1}
