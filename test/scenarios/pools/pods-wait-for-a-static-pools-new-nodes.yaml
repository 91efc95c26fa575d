# No node is bought for pods that the static pool is about to hold.
flags: [--feature-gates=StaticCapacity=true]
expect:
  launch: [{pool: fixed, pods: {web: 4}}, {pool: fixed, pods: {web: 2}}]
---
kind: NodePool
metadata: {name: fixed}
spec:
  replicas: 2
---
kind: NodePool
metadata: {name: flexible}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
