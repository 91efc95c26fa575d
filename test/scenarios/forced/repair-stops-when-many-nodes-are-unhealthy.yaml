flags: [--feature-gates=NodeRepair=true]
nodes:
  - {name: first, pool: default, node: &sick {status: {conditions: [{type: Ready, status: Unknown}]}}}
  - {name: second, pool: default, node: *sick}
expect:
  keep: {first: RepairBlocked, second: RepairBlocked}
