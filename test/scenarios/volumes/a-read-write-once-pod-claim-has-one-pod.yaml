expect:
  launch: [{pods: {web: 1}}]
  refuse: [{pods: {web: 1}, reason: Volume, says: "ReadWriteOncePod"}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data, accessModes: [ReadWriteOncePod]}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: disk.example.com, volumeHandle: data}
