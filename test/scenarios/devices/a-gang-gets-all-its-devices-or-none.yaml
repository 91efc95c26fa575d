types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  launch: [{type: one, pods: {web: 1}}]
  refuse: [{pods: {job: 5}, says: "waits with its gang"}]
---
kind: NodePool
metadata: {name: default}
spec: {limits: {nodes: 1}}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: web}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu}}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 5
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: job}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: web}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: job}
spec: {minMember: 5}
