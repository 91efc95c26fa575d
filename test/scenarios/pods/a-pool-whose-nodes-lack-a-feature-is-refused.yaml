nodes:
  - {name: old, pool: default, pods: [other]}
expect:
  refuse: [{pods: {web: 1}, reason: MissingFeature}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      hostNetwork: true
      hostUsers: false
---
kind: PodTemplate
metadata: {name: other}
