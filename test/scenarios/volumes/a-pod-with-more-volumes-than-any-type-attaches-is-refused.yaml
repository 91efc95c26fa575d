types:
  - {name: small, cpu: 4, price: 1, volumes: 1}
expect:
  refuse: [{pods: {db: 1}, reason: TooManyVolumes}]
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 1
  template:
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: logs, persistentVolumeClaim: {claimName: logs}}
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
---
kind: PersistentVolumeClaim
metadata: {name: logs}
spec: {volumeName: logs}
---
kind: PersistentVolume
metadata: {name: logs}
spec:
  csi: {driver: disk.example.com, volumeHandle: logs}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
