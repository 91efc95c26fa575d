expect:
  launch: [{pods: {web: 1}}]
  refuse:
    - {pods: {short: 2}, reason: GangTooFewMembers, says: "needs 3 pods, and has 2"}
    - {pods: {orphan: 2}, reason: GangMissing, says: PodGroup default/orphan does not exist}
    - {pods: {absurd: 1}, reason: GangTooLarge}
    - {pods: {negative: 1}, reason: GangInvalid, says: minCount is negative}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: short}
spec:
  schedulingPolicy: {gang: {minCount: 3}}
---
kind: Deployment
metadata: {name: short}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: short}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: orphan, namespace: other}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
kind: Deployment
metadata: {name: orphan}
spec:
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: orphan}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: absurd}
spec:
  schedulingPolicy: {gang: {minCount: 2147483647}}
---
kind: Deployment
metadata: {name: absurd}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: absurd}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: negative}
spec:
  schedulingPolicy: {gang: {minCount: -1}}
---
kind: Deployment
metadata: {name: negative}
spec:
  replicas: 1
  template:
    spec:
      schedulingGroup: {podGroupName: negative}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
