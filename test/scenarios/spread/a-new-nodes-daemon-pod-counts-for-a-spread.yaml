# Each zone has one agent. A second in any of them puts the pod's own zone two ahead.
nodes:
  - {name: a, zone: a, pods: [agent, other]}
  - {name: b, zone: b, pods: [agent, other]}
  - {name: c, zone: c, pods: [agent, other]}
expect:
  refuse: [{pods: {web: 1}, reason: Spread}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    metadata: {labels: {app: web, part: shop}}
    spec:
      topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {part: shop}}}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    metadata: {labels: {part: shop}}
---
kind: PodTemplate
metadata: {name: other}
template:
  spec:
    containers: [{resources: {requests: {cpu: "3"}}}]
