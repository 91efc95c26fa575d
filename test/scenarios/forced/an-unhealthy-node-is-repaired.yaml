flags: [--feature-gates=NodeRepair=true]
nodes:
  - name: sick
    pool: default
    node: {status: {conditions: [{type: Ready, status: "False", lastTransitionTime: "2026-01-05T11:49:00Z"}]}}
expect:
  remove: [{nodes: [sick], reason: Unhealthy}]
