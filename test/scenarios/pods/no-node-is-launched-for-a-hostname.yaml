expect:
  refuse: [{pods: {web: 1}, reason: RestrictedLabel}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: gone}
