# $0.60 covers the first node and the other $0.40 half of the second, which leaves $0.50 at list price.
types:
  - {name: first, cpu: 4, price: 1.0}
  - {name: second, cpu: 4, price: 1.0}
nodes:
  - {name: one, type: first}
  - {name: two, type: second}
expect:
  cost: 1.5
---
kind: Commitment
metadata: {name: plan}
spec: {hourlyAmount: "1", rates: {first: "0.60", second: "0.80"}}
