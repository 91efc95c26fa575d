# On-demand is sold only in zone a, which is full, so all three pods are on spot.
types:
  - {name: small, cpu: 4, price: 1, spot: 0.3}
nodes:
  - {name: in-a, zone: a, capacityType: spot, pods: [web]}
expect:
  launch: [{zones: [b]}, {zones: [c]}]
---
kind: NodePool
metadata: {name: spot}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
---
kind: NodePool
metadata: {name: steady}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          minDomains: 4
        - {topologyKey: karpenter.sh/capacity-type, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
