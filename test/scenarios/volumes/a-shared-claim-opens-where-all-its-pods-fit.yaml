# The node has room for one pod of each Deployment, but not for all.
nodes:
  - {name: spare}
expect:
  launch: [{pods: {a: 1, b: 3}}]
---
kind: Deployment
metadata: {name: a}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: Deployment
metadata: {name: b}
spec:
  replicas: 3
  template:
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: disk.example.com, volumeHandle: data}
