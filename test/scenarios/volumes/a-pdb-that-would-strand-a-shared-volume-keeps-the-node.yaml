# The first successor could not start while the second pod has the volume, and the PDB would wait for it.
nodes:
  - {name: roomy, pool: default, type: large, pods: [web, web]}
expect:
  keep: {roomy: SharedVolumePdb}
---
kind: PodTemplate
metadata: {name: web}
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
---
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
