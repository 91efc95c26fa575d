expect:
  refuse: [{pods: {db: 1}, reason: Volume}]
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
spec:
  volumeName: gone
status: {phase: Lost}
