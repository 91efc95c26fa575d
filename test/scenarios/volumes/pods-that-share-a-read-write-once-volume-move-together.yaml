# Two tiny nodes would be cheaper.
types:
  - {name: tiny, cpu: 2, price: 0.4}
  - {name: small, cpu: 4, price: 1.0}
  - {name: large, cpu: 16, price: 3.6}
nodes:
  - {name: roomy, pool: default, type: large, pods: [web, web]}
expect:
  remove: [{launch: [{type: small, pods: {web: 2}}]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "2"}}}]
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
