nodes:
  - name: first
    pool: one
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
  - name: second
    pool: two
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
expect:
  keep: {first: RepairBlocked, second: RepairBlocked}
---
kind: NodePool
metadata: {name: one}
---
kind: NodePool
metadata: {name: two}
