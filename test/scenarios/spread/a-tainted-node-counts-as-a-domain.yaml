nodes:
  - {name: in-b, zone: b, node: {spec: {taints: [{key: dedicated, effect: NoSchedule}]}}}
expect:
  launch: [{zones: [a], pods: {web: 1}}]
  refuse: [{pods: {web: 2}, reason: Spread}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
