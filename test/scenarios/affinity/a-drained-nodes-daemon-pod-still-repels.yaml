# The daemon pod goes last, so the successor could not bind in zone a.
nodes:
  - {name: old, pool: default, zone: a, drifted: true, pods: [agent, web]}
expect:
  remove: [{reason: Drifted, launch: [{zones: [b], pods: {web: 1}}]}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements: [{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}]
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: old}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}
---
kind: PodTemplate
metadata: {name: web}
