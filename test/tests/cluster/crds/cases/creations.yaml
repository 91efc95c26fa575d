# Each value is put at the path `at` of each base in `of`. `with` sets other fields first.
# {$text: N} is N letters, {$list: N, $of: X} is N copies of X, and {$map: N} is N labels.

# Every kind
- of: [pool, claim, overlay, buffer, class]
  at: /metadata/name
  accepts: [a, a.b-c, {$text: 253}]
  refuses: [null, "", Default, a_b, a., {$text: 254}, 7]
- of: [pool, class]
  at: /metadata/labels
  accepts: [null, {}, {example.com/team: ""}, {a: null}]
  refuses: [{a b: c}, {a: b c}, {a: 1}, {a: {$text: 64}}, [a]]
- of: [pool]
  at: /metadata/annotations
  accepts: [{Example.com/Note: any text at all}]
  refuses: [{a b: c}, {a: true}]
- of: [pool, claim, overlay, buffer]
  at: /spec
  refuses: [null, text, []]
- of: [pool, claim, overlay, buffer, class]
  at: /spec/unknown
  accepts: [1, {a: b}]

# Requirements
- of: [template, claim, overlay]
  at: /spec/requirements
  accepts: [[], {$list: 100, $of: {key: a, operator: Exists}}]
  refuses: [null, {key: a, operator: Exists}, [null], {$list: 101, $of: {key: a, operator: Exists}}]
- of: [template, claim, overlay]
  with: {/spec/requirements: [{key: a, operator: Exists}]}
  at: /spec/requirements/0/key
  accepts:
    - A_b.c-9
    - example.com/team
    - {$text: 316}
    - karpenter.sh/capacity-type
    - karpenter.sh.example.com/a
    - example.com/karpenter.sh
    - kubernetes.io/arch
    - node-restriction.kubernetes.io/team
    - karpenter.k8s.aws/not-a-known-label
    - karpenter.kwok.sh/not-a-known-label
  refuses:
    - null
    - ""
    - -a
    - a b
    - /a
    - a/
    - a/b/c
    - Example.com/a
    - {$text: 317}
    - kubernetes.io/hostname
    - karpenter.sh/registered
    - sub.karpenter.sh/a
    - notkarpenter.sh/a
    - karpenter.sh
- of: [template]
  at: /spec/requirements
  refuses: [&own-pool [{key: karpenter.sh/nodepool, operator: In, values: [a]}]]
- of: [claim, overlay]
  at: /spec/requirements
  accepts: [*own-pool]
- of: [template, claim, overlay]
  at: /spec/requirements
  accepts:
    - [{key: a, operator: In, values: [b, b]}]
    - [{key: a, operator: In, values: ["", not a label value, {$text: 64}]}]
    - [{key: a, operator: NotIn, values: [b]}]
    - [{key: a, operator: Exists, values: [b]}, {key: a, operator: DoesNotExist, values: []}]
  refuses:
    - [{key: a}]
    - [{key: a, operator: in, values: [b]}]
    - [{key: a, operator: In}]
    - [{key: a, operator: In, values: []}]
    - [{key: a, operator: In, values: null}]
    - [{key: a, operator: In, values: [4]}]
    - [{key: a, operator: In, values: b}]
    - [{key: a, operator: Exists}, {key: b, operator: In, values: []}]
- of: [template, claim]
  at: /spec/requirements
  accepts: &nothing-excluded [[{key: a, operator: NotIn}], [{key: a, operator: NotIn, values: []}]]
- of: [overlay]
  at: /spec/requirements
  refuses: *nothing-excluded
- &bound
  of: [template, claim, overlay]
  with: {/spec/requirements: [{key: a, operator: Gt}]}
  at: /spec/requirements/0/values
  accepts: [["0"], ["007"], ["+5"], ["-0"], ["9223372036854775807"]]
  refuses: [null, [], ["1", "2"], ["-1"], ["1.5"], [four], [""], [" 1"], ["0x1"], ["9223372036854775808"]]
- {<<: *bound, with: {/spec/requirements: [{key: a, operator: Lt}]}}
- {<<: *bound, with: {/spec/requirements: [{key: a, operator: Gte}]}}
- {<<: *bound, with: {/spec/requirements: [{key: a, operator: Lte}]}}
- of: [template, claim]
  with: {/spec/requirements: [{key: a, operator: In, values: [b, c]}]}
  at: /spec/requirements/0/minValues
  accepts: [null, 1, 2]
  refuses: [0, 3, "1"]
- of: [template, claim]
  with: {/spec/requirements: [{key: a, operator: Exists}]}
  at: /spec/requirements/0/minValues
  accepts: [50]
  refuses: [51]
- of: [overlay]
  at: /spec/requirements
  accepts: [[{key: a, operator: In, values: [b], minValues: 99}]]

# What a template and a claim share
- of: [template, claim]
  at: /spec/nodeClassRef
  accepts: [{group: eks.amazonaws.com, kind: NodeClass, name: Any Name}]
  refuses:
    - null
    - {kind: K, name: a}
    - {group: g, name: a}
    - {group: g, kind: K}
    - {group: "", kind: K, name: a}
    - {group: g, kind: "", name: a}
    - {group: g, kind: K, name: ""}
    - {group: karpenter.k8s.aws/v1, kind: K, name: a}
- &taints
  of: [template, claim]
  at: /spec/taints
  accepts:
    - null
    - []
    - [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]
    - [{key: example.com/a, value: example.com/b, effect: PreferNoSchedule}]
    - [{key: a, value: null, effect: NoExecute, timeAdded: "2026-01-31T12:00:00Z"}]
    - [{key: a, effect: NoExecute, timeAdded: "2026-01-31T12:00:00.5+01:00"}]
  refuses:
    - [{key: a}]
    - [{effect: NoSchedule}]
    - [{key: "", effect: NoSchedule}]
    - [{key: a b, effect: NoSchedule}]
    - [{key: a, effect: noschedule}]
    - [{key: a, value: "", effect: NoSchedule}]
    - [{key: a, value: true, effect: NoSchedule}]
    - [{key: a, effect: NoExecute, timeAdded: "2026-01-31"}]
    - [{key: a, effect: NoExecute, timeAdded: "2026-02-31T12:00:00Z"}]
- {<<: *taints, at: /spec/startupTaints}
- of: [template, claim]
  at: /spec/expireAfter
  accepts: [null, Never, 0s, 1h30m5s, 5s1h, 99999999999h]
  refuses: ["", never, 30d, 1.5h, -1h, 500ms, "0", 60, 1hNever]
- of: [template, claim]
  at: /spec/terminationGracePeriod
  accepts: [null, 0s, 48h]
  refuses: [Never, 1.5h, "30", "1h\n"]

# NodePool
- of: [pool]
  at: /spec/template
  refuses: [null, {}, {metadata: {}}]
- of: [pool]
  at: /spec/template/metadata
  accepts: [null, {}, {name: dropped}, {annotations: {}}, {annotations: {any key: any text}}]
  refuses: [{annotations: {a: 1}}]
- of: [pool]
  at: /spec/template/metadata/labels
  accepts: [null, {}, {a: ""}, {a: null}, {a: {$text: 63}}, {$map: 100}, {karpenter.sh/capacity-type: spot}, {a b: c}, {/a: b}]
  refuses:
    - {$map: 101}
    - {a: {$text: 64}}
    - {a: b c}
    - {a: true}
    - {karpenter.sh/nodepool: a}
    - {kubernetes.io/hostname: a}
    - {a: b, karpenter.sh/other: c}
    - {sub.karpenter.sh/a: b}
- of: [pool]
  at: /spec/disruption
  accepts: [null, {}, {budgets: null}, {budgets: []}, {budgets: [{}]}, {budgets: [{nodes: null}]}]
- of: [pool]
  at: /spec/disruption/consolidationPolicy
  accepts: [null, WhenEmpty, WhenEmptyOrUnderutilized, Balanced]
  refuses: ["", WhenUnderutilized]
- of: [pool]
  at: /spec/disruption/consolidateAfter
  accepts: [Never, 30s, 1h1m]
  refuses: ["", 0.5m, 30]
- of: [pool]
  at: /spec/disruption/budgets
  accepts: [{$list: 50, $of: {nodes: "1"}}]
  refuses: [{$list: 51, $of: {nodes: "1"}}, [{schedule: "@daily"}], [{}, {duration: 1h}]]
- of: [pool]
  with: &budget {/spec/disruption/budgets: [{schedule: "@daily", duration: 1h}]}
  at: /spec/disruption/budgets/0/nodes
  accepts: ["0", "5000", "0%", "07%", "100%"]
  refuses: [5, "", "-1", "101%", "1.5%", "%"]
- of: [pool]
  with: *budget
  at: /spec/disruption/budgets/0/reasons
  accepts: [[], [Empty, Drifted, Underutilized]]
  refuses: [[Expired], [Empty, Empty], Empty]
- of: [pool]
  with: *budget
  at: /spec/disruption/budgets/0/schedule
  accepts: [0 9 * * mon-fri, "@annually", "@hourly and so on", a b c d e, "* * * * * *"]
  refuses: ["", "* * * *", "@every 1h", daily, "a\u00a0b\u00a0c\u00a0d\u00a0e"]
- of: [pool]
  with: *budget
  at: /spec/disruption/budgets/0/duration
  accepts: [10m, 160h, 1h30m, 1h30m0s, 8h0s]
  refuses: [30s, 0s, 30m1h, 1h30m5s, 1d]
- &quantities
  of: [pool, buffer]
  at: /spec/limits
  accepts:
    - null
    - {}
    - {cpu: 1000, memory: 1000Gi, nodes: "10", nvidia.com/gpu: 0}
    - {a: 500m, b: "1.5", c: "1e3", d: "-1", e: ".5", f: "5.", g: 1k, h: -1, i: 2.0, j: null, k: 5000000000}
  refuses: [{cpu: 1.5}, {cpu: ""}, {memory: 1GB}, {memory: 1K}, {memory: 1gi}, {cpu: true}, {cpu: [1]}, "1"]
- {<<: *quantities, of: [claim], at: /spec/resources/requests}
- of: [pool]
  at: /spec/weight
  accepts: [null, 1, 100, 2.0]
  refuses: [0, 101, 1.5, "10"]
- of: [pool]
  at: /spec/replicas
  accepts: [0, 2147483647]
  refuses: [-1, "1", 2147483648]
- of: [pool]
  with: {/spec/replicas: 1}
  at: /spec/weight
  accepts: [null]
  refuses: [1]
- of: [pool]
  with: {/spec/replicas: 0}
  at: /spec/limits
  accepts: [{}, {nodes: 3}]
  refuses: [{cpu: 3}, {nodes: 3, cpu: 3}]

# NodeOverlay
- of: [overlay]
  at: /spec/price
  accepts: ["0", "12.50"]
  refuses: [1, "", "-1", "+1", ".5", "5.", "1e3", "$1"]
- of: [overlay]
  at: /spec/priceAdjustment
  accepts: ["+1", "-0.5", "-.5", "+250%", "+.5%", "-99.99%", "-100%", "-0%"]
  refuses: ["1", "10%", "-101%", "-100.0%", "-.5%", "+", "+1."]
- of: [overlay]
  with: {/spec/price: "1"}
  at: /spec/priceAdjustment
  refuses: ["+1"]
- of: [overlay]
  at: /spec/capacity
  accepts: [{}, {hugepages-2Mi: 1Gi, example.com/device: 2}]
  refuses: [{cpu: 1}, {memory: 1Gi}, {ephemeral-storage: 1Gi}, {a: 1, pods: 1}, {a: many}]
- of: [overlay]
  at: /spec/weight
  accepts: [1, 10000]
  refuses: [0, 10001]

# Commitment
- of: [commitment]
  at: /spec
  accepts: [{hourlyAmount: "1.5", discount: 28%}, {hourlyAmount: "1", rates: {m5.large: "0.07"}}]
  refuses: [{hourlyAmount: "1"}, {hourlyAmount: "$1", discount: 28%}, {hourlyAmount: "1", discount: "0.28"}]

# CapacityQuota
- of: [quota]
  at: /spec/selector
  accepts: [{matchExpressions: [{key: team, operator: In, values: [a]}]}]
  refuses: [{matchExpressions: [{key: team, operator: In}]}, {matchExpressions: [{key: a, operator: Exists, values: [a]}]}]

# CapacityBuffer
- of: [buffer]
  at: /spec
  accepts:
    - {provisioningStrategy: example.com/other}
    - {podTemplateRef: {name: a}, replicas: 0}
    - {podTemplateRef: {name: a}, limits: {}}
    - {scalableRef: {kind: Deployment, name: a}}
    - {scalableRef: {apiGroup: apps, kind: Deployment, name: a}, percentage: 250, replicas: 2}
  refuses:
    - {podTemplateRef: {name: a}}
    - {podTemplateRef: {name: a}, percentage: 10}
    - {podTemplateRef: {}, replicas: 1}
    - {podTemplateRef: {name: ""}, replicas: 1}
    - {podTemplateRef: {name: a}, scalableRef: {kind: Deployment, name: a}, replicas: 1}
    - {scalableRef: {name: a}}
    - {scalableRef: {kind: Deployment}}
    - {scalableRef: {kind: "", name: a}}
    - {scalableRef: {kind: Deployment, name: ""}}
    - {replicas: -1}
    - {percentage: -1}

# KWOKNodeClass
- of: [class]
  at: /spec
  accepts: [null, {}, {nodeRegistrationDelay: 1m30s}]
  refuses: [{nodeRegistrationDelay: 500ms}, {nodeRegistrationDelay: Never}]
