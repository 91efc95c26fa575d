# Two small nodes would save 9%. But if a `web` took the room of `big`, a third would be bought.
types:
  - {name: small, cpu: 4, price: 1.0}
  - {name: dear, cpu: 8, price: 2.2}
nodes:
  - {name: old, pool: default, type: dear, pods: [big, web, web, web, web, web]}
expect:
  keep: {old: BelowMargin}
  why: {old: {says: "margin of 20.0%"}}
---
kind: PodTemplate
metadata: {name: web}
---
kind: PodTemplate
metadata: {name: big}
template:
  spec:
    containers: [{resources: {requests: {cpu: "3"}}}]
