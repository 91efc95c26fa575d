flags: [--feature-gates=NodeOverlay=true]
expect:
  launch: [{type: medium, price: 0.95, overlaid: true}]
---
kind: NodeOverlay
metadata: {name: discount}
spec:
  weight: 10
  priceAdjustment: "-50%"
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [medium]}]
---
kind: NodeOverlay
metadata: {name: surcharge}
spec:
  weight: 1
  priceAdjustment: "+5"
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [medium]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
