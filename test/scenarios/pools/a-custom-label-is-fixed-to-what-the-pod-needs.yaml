expect:
  launch:
    - {labels: {team: red}, pods: {red: 1}}
    - {labels: {team: blue}, pods: {blue: 1}}
  refuse: [{pods: {green: 1}, reason: Label, says: "needs team In [green]"}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: team, operator: In, values: [red, blue]}
---
kind: Deployment
metadata: {name: red}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {team: red}
---
kind: Deployment
metadata: {name: blue}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {team: blue}
---
kind: Deployment
metadata: {name: green}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {team: green}
