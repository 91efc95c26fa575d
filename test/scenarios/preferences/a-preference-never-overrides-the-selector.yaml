expect:
  launch: [{pool: teams, labels: {team: a}}]
---
kind: NodePool
metadata: {name: plain}
spec:
  weight: 10
---
kind: NodePool
metadata: {name: teams}
spec:
  template:
    spec:
      requirements:
        - {key: team, operator: In, values: [a, b]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {team: a}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference: {matchExpressions: [{key: team, operator: In, values: [b]}]}
