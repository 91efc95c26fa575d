expect:
  launch: [{pods: {web: 1}}, {pods: {web: 1}}, {pods: {web: 1}}]
  refuse: [{pods: {web: 2}, reason: Spread}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          minDomains: 4
