nodes:
  - {name: old, pool: default, drifted: true, pods: [web]}
  - {name: other, pods: [web]}
expect:
  remove: [{reason: Drifted, launch: [{pods: {web: 1}}]}]
---
kind: PodTemplate
metadata: {name: web}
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
