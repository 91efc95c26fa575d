flags: [--feature-gates=NodeOverlay=true]
expect:
  launch: [{types: [medium], overlaid: true}]
---
kind: NodeOverlay
metadata: {name: dongles}
spec:
  capacity: {example.com/dongle: "1"}
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [medium]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {limits: {example.com/dongle: "1"}}}]
