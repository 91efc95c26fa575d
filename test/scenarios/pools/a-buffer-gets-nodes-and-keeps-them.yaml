flags: [--feature-gates=CapacityBuffer=true]
nodes:
  - {name: spare, pool: default}
expect:
  place: [{node: spare, pods: {room: 4}}]
  launch: [{pods: {room: 2}}]
  keep: {spare: Buffer}
---
kind: CapacityBuffer
metadata: {name: headroom}
spec:
  podTemplateRef: {name: room}
  replicas: 6
---
kind: PodTemplate
metadata: {name: room}
