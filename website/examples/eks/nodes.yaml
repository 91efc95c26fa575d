apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: ${NodeRoleName}
  amiSelectorTerms:
    - alias: al2023@latest # Each new image replaces the nodes. In production, pin a release: al2023@vYYYYMMDD.
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: "${ClusterName}"}
  securityGroupSelectorTerms:
    - tags: {"aws:eks:cluster-name": "${ClusterName}"}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
  limits: {cpu: 100}
