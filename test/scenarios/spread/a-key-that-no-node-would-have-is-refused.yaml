expect:
  refuse: [{pods: {web: 1}, reason: Spread}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: example.com/rack
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
