flags: [--ignore-dra-requests]
expect:
  refuse: [{pods: {web: 1}, reason: ResourceClaims}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
