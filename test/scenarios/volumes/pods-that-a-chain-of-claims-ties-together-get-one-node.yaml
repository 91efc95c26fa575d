# The node has room for any one of them.
nodes:
  - {name: spare}
expect:
  launch: [{pods: {a: 1, b: 1, c: 2}}]
---
kind: Deployment
metadata: {name: a}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "3"}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: Deployment
metadata: {name: b}
spec:
  replicas: 1
  template:
    spec:
      volumes:
        - {name: a, persistentVolumeClaim: {claimName: data}}
        - {name: b, persistentVolumeClaim: {claimName: logs}}
---
kind: Deployment
metadata: {name: c}
spec:
  replicas: 2
  template:
    spec:
      containers: [{resources: {requests: {cpu: "2"}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: logs}}]
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: disk.example.com, volumeHandle: data}
---
kind: PersistentVolumeClaim
metadata: {name: logs}
spec: {volumeName: logs}
---
kind: PersistentVolume
metadata: {name: logs}
spec:
  csi: {driver: disk.example.com, volumeHandle: logs}
