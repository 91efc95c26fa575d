nodes:
  - {name: full, zone: b, pods: [other]}
expect:
  launch: [{zones: [a], pods: {web: 3}}]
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
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: web}}
---
kind: PodTemplate
metadata: {name: other}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
