nodes:
  - {name: in-a, pool: default, zone: a, pods: [web]}
  - {name: in-b, pool: default, zone: b, pods: [web]}
  - {name: in-c, pool: default, zone: c, pods: [web]}
expect:
  removed: 0
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    budgets:
      - {nodes: 100%}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: web}}
