# Reported in kubernetes-sigs/karpenter#2230.
expect:
  launch: [{pods: {web: 1}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.sh/provisioner-name, operator: In, values: [default]}]
              - matchExpressions: [{key: karpenter.sh/nodepool, operator: In, values: [default]}]
