types:
  - {name: small, cpu: 4, price: 1, zones: [a, b]}
nodes:
  - {name: in-a, zone: a, pods: [stranger]}
  - {name: in-b, zone: b, pods: [web]}
expect:
  place: [{node: in-a, pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
---
kind: PodTemplate
metadata: {name: stranger, namespace: elsewhere}
template:
  metadata:
    labels: {app: web}
---
kind: Pod
metadata:
  name: going
  labels: {app: web}
  deletionTimestamp: "2026-01-05T12:00:20Z"
spec:
  nodeName: in-a
