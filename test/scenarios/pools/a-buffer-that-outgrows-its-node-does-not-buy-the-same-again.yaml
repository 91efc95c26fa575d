# Its pods must share a node, and no type holds all five.
flags: [--feature-gates=CapacityBuffer=true]
types:
  - {name: small, cpu: 4, price: 1}
nodes:
  - {name: spare, pool: default}
expect:
  place: [{node: spare, pods: {room: 4}}]
  refuse: [{pods: {room: 1}, reason: Affinity}]
  keep: {spare: Buffer}
---
kind: CapacityBuffer
metadata: {name: headroom}
spec:
  podTemplateRef: {name: room}
  replicas: 5
---
kind: PodTemplate
metadata: {name: room}
template:
  spec:
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector: {matchLabels: {app: room}}
