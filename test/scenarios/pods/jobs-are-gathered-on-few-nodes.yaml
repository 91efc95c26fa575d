types: [{name: small, cpu: 4, price: 1.0}]
expect:
  launch:
    - {pods: {a-job: 1, c-job: 1, e-job: 1, g-job: 1}}
    - {pods: {b: 1, d: 1, f: 1, h: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: a-job}
spec: {template: {metadata: {labels: {app: a-job}}, spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}}
---
kind: Deployment
metadata: {name: b}
---
apiVersion: batch/v1
kind: Job
metadata: {name: c-job}
spec: {template: {metadata: {labels: {app: c-job}}, spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}}
---
kind: Deployment
metadata: {name: d}
---
apiVersion: batch/v1
kind: Job
metadata: {name: e-job}
spec: {template: {metadata: {labels: {app: e-job}}, spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}}
---
kind: Deployment
metadata: {name: f}
---
apiVersion: batch/v1
kind: Job
metadata: {name: g-job}
spec: {template: {metadata: {labels: {app: g-job}}, spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}}
---
kind: Deployment
metadata: {name: h}
