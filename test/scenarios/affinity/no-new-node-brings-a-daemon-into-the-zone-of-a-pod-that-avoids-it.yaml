# Only arm64 nodes get the agent, and zone a is the only one for the pod that needs such a node.
types:
  - {name: small, cpu: 4, price: 1.0, zones: [a, b]}
  - {name: arm, cpu: 4, price: 0.5, arch: arm64, zones: [a]}
expect:
  launch: [{type: arm, pods: {big: 1}}, {type: small, zones: [b], pods: {web: 1}}]
---
kind: Deployment
metadata: {name: big}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
      nodeSelector: {kubernetes.io/arch: arm64}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: agent}}}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
