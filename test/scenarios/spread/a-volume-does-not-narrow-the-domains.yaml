# The pod can only be in zone a, but kube-scheduler still compares that with the empty zone b.
nodes:
  - {name: in-a, zone: a, pods: [sibling]}
  - {name: in-b, zone: b}
expect:
  refuse: [{pods: {web: 1}, reason: Spread}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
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
