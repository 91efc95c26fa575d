# No new node could ever reach the disk.
nodes:
  - {name: full, pods: [other]}
expect:
  refuse: [{pods: {db: 1}}]
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 1
  template:
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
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
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [full]}]
---
kind: PodTemplate
metadata: {name: other}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
