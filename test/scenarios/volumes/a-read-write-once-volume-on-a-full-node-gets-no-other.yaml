nodes:
  - {name: full, pods: [web]}
expect:
  refuse: [{pods: {web: 1}, reason: SharedVolume}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "3"}}}]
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
