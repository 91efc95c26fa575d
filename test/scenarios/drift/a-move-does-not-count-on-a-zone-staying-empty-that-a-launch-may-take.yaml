# Zone b has no node, so the spread holds today. But the pending pod's node may turn up there.
types:
  - {name: small, cpu: 4, price: 1.0, zones: [a, b]}
nodes:
  - {name: stale, pool: default, drifted: true, pods: [db]}
  - {name: other, pods: [db]}
expect:
  launch: [{pods: {big: 1}, zones: [a, b]}]
  keep: {stale: DriftBlocked}
---
kind: Deployment
metadata: {name: big}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "4"}}}]
---
kind: PodTemplate
metadata: {name: db}
template:
  spec:
    nodeSelector: {topology.kubernetes.io/zone: a}
    topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        nodeAffinityPolicy: Ignore
        labelSelector: {matchLabels: {app: db}}
