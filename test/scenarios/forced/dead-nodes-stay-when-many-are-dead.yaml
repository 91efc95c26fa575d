nodes:
  - name: first
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
  - name: second
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
expect:
  keep: {first: RepairBlocked, second: RepairBlocked}
