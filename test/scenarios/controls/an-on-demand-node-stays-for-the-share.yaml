# Its pod would fit on the spot node, which would then be the whole pool.
types:
  - {name: small, cpu: 4, price: 1.0, spot: 0.4}
nodes:
  - {name: steady, pool: default, pods: [web]}
  - {name: cheap, pool: default, capacityType: spot, pods: [web], node: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
expect:
  keep: {steady: MaxSpot}
---
kind: NodePool
metadata: {name: default, annotations: {joiner.sh/max-spot: 50%}}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 0}
