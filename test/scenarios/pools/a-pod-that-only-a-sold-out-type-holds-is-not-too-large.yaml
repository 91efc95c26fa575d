# A request fails for good when its pod is too large, and only waits when the type is sold out.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: large, cpu: 16, price: 4, soldOut: true}
expect:
  refuse:
    - {pods: {big: 1}, reason: Unavailable}
    - {pods: {giant: 1}, reason: TooLarge}
---
kind: Deployment
metadata: {name: big}
spec:
  replicas: 1
  template: {spec: {containers: [{resources: {requests: {cpu: "10"}}}]}}
---
kind: Deployment
metadata: {name: giant}
spec:
  replicas: 1
  template: {spec: {containers: [{resources: {requests: {cpu: "20"}}}]}}
