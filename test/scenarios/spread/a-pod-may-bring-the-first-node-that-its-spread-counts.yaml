# The only node is not one that the pod selects, so no capacity type is a domain yet. Its zone is the only one.
nodes:
  - {name: in-a, zone: a, pods: [sibling]}
expect:
  launch: [{zones: [a]}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {karpenter.sh/nodepool: default}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          nodeAffinityPolicy: Ignore
        - {topologyKey: karpenter.sh/capacity-type, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
---
kind: PodTemplate
metadata: {name: sibling}
template:
  metadata:
    labels: {app: web}
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: disk.example.com, volumeHandle: data}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
