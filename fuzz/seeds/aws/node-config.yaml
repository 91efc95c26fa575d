apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet: &a
    flags: [--v=2]
  other: *a
