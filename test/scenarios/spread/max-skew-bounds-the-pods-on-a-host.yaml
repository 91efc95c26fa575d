expect:
  launch: [{pods: {web: 2}}, {pods: {web: 2}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 2
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
