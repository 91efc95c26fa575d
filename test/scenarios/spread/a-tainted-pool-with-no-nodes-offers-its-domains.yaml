# Reported in kubernetes-sigs/karpenter#2785.
expect:
  launch: [{zones: [a]}, {zones: [b]}, {zones: [c]}]
---
kind: NodePool
metadata: {name: special}
spec:
  template:
    spec:
      taints: [{key: dedicated, effect: NoSchedule}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  template:
    spec:
      nodeSelector: {karpenter.sh/nodepool: special}
      tolerations: [{key: dedicated, operator: Exists}]
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          minDomains: 3
