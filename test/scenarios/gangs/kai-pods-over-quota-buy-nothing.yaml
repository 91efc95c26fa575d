expect:
  launch: [{pods: {within: 2}}]
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: over}
spec:
  minMember: 2
status:
  schedulingConditions:
    - {type: UnschedulableOnNodePool, status: "True", reasons: [{reason: NonPreemptibleOverQuota}]}
---
kind: Deployment
metadata: {name: over}
spec:
  replicas: 2
  template:
    metadata: {annotations: {pod-group-name: over}}
    spec:
      schedulerName: kai-scheduler
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: within}
spec:
  minMember: 2
---
kind: Deployment
metadata: {name: within}
spec:
  replicas: 2
  template:
    metadata: {annotations: {pod-group-name: within}}
    spec:
      schedulerName: kai-scheduler
