# A pool whose devices the provider knows nothing of, and a pod that claims one. It uses the class of nodes.yaml.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: fpga
  annotations:
    joiner.sh/devices: |
      version: 1
      devices:
        - instanceTypes: [f2.6xlarge]
          driver: fpga.example.com
          count: 1
          attributes: {model: {string: vu47p}}
          capacity: {memory: {value: 16Gi}}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [f2]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: fpga}
spec:
  selectors:
    - cel: {expression: "device.driver == 'fpga.example.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: fpga, namespace: research}
spec:
  devices:
    requests:
      - {name: fpga, exactly: {deviceClassName: fpga}}
---
apiVersion: v1
kind: Pod
metadata: {name: aligner, namespace: research}
spec:
  resourceClaims:
    - {name: fpga, resourceClaimName: fpga}
  containers:
    - name: aligner
      image: example.com/aligner
      resources:
        requests: {cpu: 4, memory: 16Gi}
        claims: [{name: fpga}]
