expect:
  launch: [{type: small, price: 1, overlaid: false}]
---
kind: NodeOverlay
metadata: {name: discount}
spec:
  priceAdjustment: "-50%"
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
