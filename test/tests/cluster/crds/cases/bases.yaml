# The smallest valid objects. A case sets one field, at a path below `root`.
pool: &pool
  root: ""
  object:
    apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: case}
    spec:
      template:
        spec:
          requirements: []
          nodeClassRef: &class {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
template:
  <<: *pool
  root: /spec/template
claim:
  root: ""
  object:
    apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: case}
    spec: {requirements: [], nodeClassRef: *class}
overlay:
  root: ""
  object:
    apiVersion: karpenter.sh/v1alpha1
    kind: NodeOverlay
    metadata: {name: case}
    spec: {requirements: []}
buffer:
  root: ""
  object:
    apiVersion: autoscaling.x-k8s.io/v1beta1
    kind: CapacityBuffer
    metadata: {name: case, namespace: default}
    spec: {}
class:
  root: ""
  object:
    apiVersion: karpenter.kwok.sh/v1alpha1
    kind: KWOKNodeClass
    metadata: {name: case}
ec2:
  root: ""
  object:
    apiVersion: karpenter.k8s.aws/v1
    kind: EC2NodeClass
    metadata: {name: case}
    spec:
      role: nodes
      amiFamily: Custom
      amiSelectorTerms: [{id: ami-1}]
      subnetSelectorTerms: [{id: subnet-1}]
      securityGroupSelectorTerms: [{id: sg-1}]
commitment:
  root: ""
  object:
    apiVersion: joiner.sh/v1alpha1
    kind: Commitment
    metadata: {name: case}
    spec: {hourlyAmount: "1", discount: 25%}
quota:
  root: ""
  object:
    apiVersion: autoscaling.x-k8s.io/v1beta1
    kind: CapacityQuota
    metadata: {name: case}
    spec: {limits: {resources: {cpu: 1}}}
