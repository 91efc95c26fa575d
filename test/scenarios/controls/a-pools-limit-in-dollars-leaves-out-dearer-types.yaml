# Two small nodes would cost $2, and a large one $3.60.
expect:
  launch: [{types: [medium], pods: {web: 8}}]
  refuse: [{pods: {web: 1}, reason: Limit, says: joiner.sh/hourly-cost limit of 1.95}]
---
kind: NodePool
metadata: {name: default}
spec: {limits: {joiner.sh/hourly-cost: "1.95"}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 9}
