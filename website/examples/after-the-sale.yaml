# A made-up cluster on the morning after a sale: six nodes, and little left to run on them.
# It has the form of `kubectl get -o yaml`, cut down to the fields that matter.
apiVersion: v1
kind: List
items:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: general}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
          expireAfter: Never
          requirements:
            - {key: kubernetes.io/arch, operator: In, values: [amd64]}
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
            - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      disruption:
        consolidateAfter: 1m
        budgets:
          - nodes: "4"
  - apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: general}
    spec:
      role: shop-nodes
      amiSelectorTerms: [{alias: al2023@latest}]
      subnetSelectorTerms: [{tags: {karpenter.sh/discovery: shop}}]
      securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: shop}}]
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: ledger, namespace: shop}
    spec:
      minAvailable: 1
      selector: {matchLabels: {app: ledger}}
    status: {currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 1}

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-a
      labels: &labels-a
        karpenter.k8s.aws/instance-category: m
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-a
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m6i.4xlarge
        topology.kubernetes.io/zone: us-east-1a
    spec: {providerID: "aws:///us-east-1a/i-0aaaaaaaaaaaaaaaa"}
    status:
      capacity: {cpu: "16", memory: 62500Mi, pods: "234"}
      allocatable: {cpu: 15890m, memory: 59500Mi, pods: "234"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-a, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-a}
    spec: &claim
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: general}
      expireAfter: Never
      requirements: []
    status:
      nodeName: node-a
      providerID: "aws:///us-east-1a/i-0aaaaaaaaaaaaaaaa"
      conditions: &initialized
        - {type: Launched, status: "True", reason: Launched, message: "", lastTransitionTime: "2026-01-05T08:00:00Z"}
        - {type: Registered, status: "True", reason: Registered, message: "", lastTransitionTime: "2026-01-05T08:00:00Z"}
        - {type: Initialized, status: "True", reason: Initialized, message: "", lastTransitionTime: "2026-01-05T08:00:00Z"}
        - {type: Ready, status: "True", reason: Ready, message: "", lastTransitionTime: "2026-01-05T08:00:00Z"}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-6d5f8c7b9-k2x7q
      namespace: shop
      labels: {app: storefront, pod-template-hash: 6d5f8c7b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6d5f8c7b9, uid: storefront, controller: true}]
    spec:
      nodeName: node-a
      containers:
        - {name: storefront, image: example.com/shop/storefront:1.0, resources: {requests: {cpu: "500m", memory: 768Mi}}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-6d5f8c7b9-m9w4z
      namespace: shop
      labels: {app: storefront, pod-template-hash: 6d5f8c7b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6d5f8c7b9, uid: storefront, controller: true}]
    spec:
      nodeName: node-a
      containers:
        - {name: storefront, image: example.com/shop/storefront:1.0, resources: {requests: {cpu: "500m", memory: 768Mi}}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: checkout-7c9b6f5d4-k2x7q
      namespace: shop
      labels: {app: checkout, pod-template-hash: 7c9b6f5d4}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-7c9b6f5d4, uid: checkout, controller: true}]
    spec:
      nodeName: node-a
      containers:
        - {name: checkout, image: example.com/shop/checkout:1.0, resources: {requests: {cpu: "1", memory: 1536Mi}}}
    status: {phase: Running}

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-b
      labels: &labels-b
        karpenter.k8s.aws/instance-category: m
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-b
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m6i.2xlarge
        topology.kubernetes.io/zone: us-east-1b
    spec: {providerID: "aws:///us-east-1b/i-0bbbbbbbbbbbbbbbb"}
    status:
      capacity: {cpu: "8", memory: 31000Mi, pods: "58"}
      allocatable: {cpu: 7910m, memory: 29900Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-b, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-b}
    spec: *claim
    status:
      nodeName: node-b
      providerID: "aws:///us-east-1b/i-0bbbbbbbbbbbbbbbb"
      conditions: *initialized
  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-6d5f8c7b9-p5v8n
      namespace: shop
      labels: {app: storefront, pod-template-hash: 6d5f8c7b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6d5f8c7b9, uid: storefront, controller: true}]
    spec:
      nodeName: node-b
      containers:
        - {name: storefront, image: example.com/shop/storefront:1.0, resources: {requests: {cpu: "500m", memory: 768Mi}}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: thumbnails-5b8d7c6f9-k2x7q
      namespace: shop
      labels: {app: thumbnails, pod-template-hash: 5b8d7c6f9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: thumbnails-5b8d7c6f9, uid: thumbnails, controller: true}]
    spec:
      nodeName: node-b
      containers:
        - {name: thumbnails, image: example.com/shop/thumbnails:1.0, resources: {requests: {cpu: "900m", memory: 512Mi}}}
    status: {phase: Running}

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-c
      labels: &labels-c
        karpenter.k8s.aws/instance-category: c
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-c
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: c6a.2xlarge
        topology.kubernetes.io/zone: us-east-1c
    spec: {providerID: "aws:///us-east-1c/i-0cccccccccccccccc"}
    status:
      capacity: {cpu: "8", memory: 15500Mi, pods: "58"}
      allocatable: {cpu: 7910m, memory: 14500Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-c, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-c}
    spec: *claim
    status:
      nodeName: node-c
      providerID: "aws:///us-east-1c/i-0cccccccccccccccc"
      conditions: *initialized
  - apiVersion: v1
    kind: Pod
    metadata:
      name: storefront-6d5f8c7b9-t6r2j
      namespace: shop
      labels: {app: storefront, pod-template-hash: 6d5f8c7b9}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: storefront-6d5f8c7b9, uid: storefront, controller: true}]
    spec:
      nodeName: node-c
      containers:
        - {name: storefront, image: example.com/shop/storefront:1.0, resources: {requests: {cpu: "500m", memory: 768Mi}}}
    status: {phase: Running}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: checkout-7c9b6f5d4-m9w4z
      namespace: shop
      labels: {app: checkout, pod-template-hash: 7c9b6f5d4}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: checkout-7c9b6f5d4, uid: checkout, controller: true}]
    spec:
      nodeName: node-c
      containers:
        - {name: checkout, image: example.com/shop/checkout:1.0, resources: {requests: {cpu: "1", memory: 1536Mi}}}
    status: {phase: Running}

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-d
      labels: &labels-d
        karpenter.k8s.aws/instance-category: m
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-d
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m6i.2xlarge
        topology.kubernetes.io/zone: us-east-1a
    spec: {providerID: "aws:///us-east-1a/i-0dddddddddddddddd"}
    status:
      capacity: {cpu: "8", memory: 31000Mi, pods: "58"}
      allocatable: {cpu: 7910m, memory: 29900Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-d, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-d}
    spec: *claim
    status:
      nodeName: node-d
      providerID: "aws:///us-east-1a/i-0dddddddddddddddd"
      conditions: *initialized

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-e
      labels: &labels-e
        karpenter.k8s.aws/instance-category: m
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-e
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m6i.xlarge
        topology.kubernetes.io/zone: us-east-1b
    spec: {providerID: "aws:///us-east-1b/i-0eeeeeeeeeeeeeeee"}
    status:
      capacity: {cpu: "4", memory: 15500Mi, pods: "58"}
      allocatable: {cpu: 3920m, memory: 14500Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-e, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-e}
    spec: *claim
    status:
      nodeName: node-e
      providerID: "aws:///us-east-1b/i-0eeeeeeeeeeeeeeee"
      conditions: *initialized
  - apiVersion: v1
    kind: Pod
    metadata:
      name: ledger-0
      namespace: shop
      labels: {app: ledger}
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ledger, uid: ledger, controller: true}]
    spec:
      nodeName: node-e
      containers:
        - {name: ledger, image: example.com/shop/ledger:1.0, resources: {requests: {cpu: "500m", memory: 2Gi}}}
    status: {phase: Running}

  - apiVersion: v1
    kind: Node
    metadata:
      name: node-f
      labels: &labels-f
        karpenter.k8s.aws/instance-category: m
        karpenter.sh/capacity-type: on-demand
        karpenter.sh/initialized: "true"
        karpenter.sh/nodepool: general
        karpenter.sh/registered: "true"
        kubernetes.io/arch: amd64
        kubernetes.io/hostname: node-f
        kubernetes.io/os: linux
        node.kubernetes.io/instance-type: m6i.xlarge
        topology.kubernetes.io/zone: us-east-1c
    spec: {providerID: "aws:///us-east-1c/i-0ffffffffffffffff"}
    status:
      capacity: {cpu: "4", memory: 15500Mi, pods: "58"}
      allocatable: {cpu: 3920m, memory: 14500Mi, pods: "58"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: general-f, creationTimestamp: "2026-01-05T08:00:00Z", labels: *labels-f}
    spec: *claim
    status:
      nodeName: node-f
      providerID: "aws:///us-east-1c/i-0ffffffffffffffff"
      conditions: *initialized
  - apiVersion: v1
    kind: Pod
    metadata:
      name: stocktake-h7c4d
      namespace: shop
      labels: {app: stocktake}
      annotations: {karpenter.sh/do-not-disrupt: "true"}
      ownerReferences: [{apiVersion: batch/v1, kind: Job, name: stocktake, uid: stocktake, controller: true}]
    spec:
      nodeName: node-f
      containers:
        - {name: stocktake, image: example.com/shop/stocktake:1.0, resources: {requests: {cpu: "1", memory: 1Gi}}}
    status: {phase: Running}
