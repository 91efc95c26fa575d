# With nothing on demand, any spot node would exceed it.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
expect:
  refuse: [{pods: {web: 1}, reason: MaxSpot}]
---
kind: NodePool
metadata: {name: default, annotations: {joiner.sh/max-spot: 50%}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 1, template: {spec: {nodeSelector: {karpenter.sh/capacity-type: spot}}}}
