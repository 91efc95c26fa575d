nodes:
  - {name: first, pool: default}
  - {name: second, pool: default}
  - {name: third, pool: default}
expect:
  remove: [{nodeCount: 1}]
