# GPU nodes for batch jobs, with at most 16 GPUs at a time.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [g5, g6]}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
  limits:
    nvidia.com/gpu: 16
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: gpu
spec:
  role: batch-nodes
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: batch}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: batch}
