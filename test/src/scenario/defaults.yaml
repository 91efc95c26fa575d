# What a scenario may leave out.
head:
  flags: []
  nodes: []
  types:
    - {name: small, cpu: 4, price: 1.0}
    - {name: medium, cpu: 8, price: 1.9}
    - {name: large, cpu: 16, price: 3.6}
  expect: {launch: [], place: [], refuse: [], remove: []}
type: {memory: 64Gi, arch: amd64, zones: [a, b, c], resources: {}, devices: [], soldOut: false}
device: {driver: gpu.io, count: 1, attributes: {}, capacity: {}}
node:
  type: small
  zone: a
  capacityType: on-demand
  pods: []
  initialized: true
  published: true
  leaving: false
  drifted: false
  node: {}
  claim: {}
pod:
  spec:
    containers: [{name: main, image: app, resources: {requests: {cpu: "1"}}}]
kinds:
  NodePool:
    apiVersion: karpenter.sh/v1
    spec:
      disruption: {consolidateAfter: 0s}
      template:
        spec: &claim
          requirements: []
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  NodeClaim: {apiVersion: karpenter.sh/v1, spec: *claim}
  NodeOverlay: {apiVersion: karpenter.sh/v1alpha1, spec: {requirements: []}}
  Commitment: {apiVersion: joiner.sh/v1alpha1}
  CapacityQuota: {apiVersion: autoscaling.x-k8s.io/v1beta1}
  CapacityBuffer: {apiVersion: autoscaling.x-k8s.io/v1beta1}
  Deployment: {apiVersion: apps/v1}
  StatefulSet: {apiVersion: apps/v1}
  DaemonSet: {apiVersion: apps/v1}
  PodDisruptionBudget: {apiVersion: policy/v1}
  PriorityClass: {apiVersion: scheduling.k8s.io/v1}
  RuntimeClass: {apiVersion: node.k8s.io/v1}
  StorageClass: {apiVersion: storage.k8s.io/v1, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}
  CSIDriver: {apiVersion: storage.k8s.io/v1}
  CSIStorageCapacity: {apiVersion: storage.k8s.io/v1}
  DeviceTaintRule: {apiVersion: resource.k8s.io/v1}
  DeviceClass: {apiVersion: resource.k8s.io/v1, spec: {selectors: [{cel: {expression: device.driver == 'gpu.io'}}]}}
  ResourceClaim: {apiVersion: resource.k8s.io/v1, spec: &gpu {devices: {requests: [{name: gpu}]}}}
  ResourceClaimTemplate: {apiVersion: resource.k8s.io/v1, spec: {spec: *gpu}}
  ResourceSlice: {apiVersion: resource.k8s.io/v1, spec: {driver: gpu.io, pool: {generation: 1, resourceSliceCount: 1}}}
  PersistentVolumeClaim:
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
