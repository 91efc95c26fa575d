# The one on-demand node has room for a pod of each.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
expect:
  launch:
    - {capacityType: on-demand, pods: {a: 1, b: 1, c: 1, d: 1}}
    - {capacityType: spot}
    - {capacityType: spot}
    - {capacityType: spot}
---
kind: NodePool
metadata: {name: default, annotations: {joiner.sh/max-spot: 75%}}
---
kind: Deployment
metadata: {name: a}
spec: {replicas: 4}
---
kind: Deployment
metadata: {name: b}
spec: {replicas: 4}
---
kind: Deployment
metadata: {name: c}
spec: {replicas: 4}
---
kind: Deployment
metadata: {name: d}
spec: {replicas: 4}
