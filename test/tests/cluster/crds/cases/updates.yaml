# Each merge patch is tried on a stored object: the base in `of`, with the fields of `with` set.
- of: pool
  accepts:
    - {spec: {template: {spec: {nodeClassRef: {name: other}}}}}
    - {spec: {weight: 5, template: {spec: {expireAfter: Never, taints: []}}}}
    - {spec: {disruption: null}}
  refuses:
    - {spec: {template: {spec: {nodeClassRef: {group: example.com}}}}}
    - {spec: {template: {spec: {nodeClassRef: {kind: Other}}}}}
    - {spec: {replicas: 1}}
    - {spec: {weight: 0}}
- of: pool
  with: {/spec/replicas: 2}
  accepts: [{spec: {replicas: 0}}, {spec: {limits: {nodes: 4}}}]
  refuses: [{spec: {replicas: null}}, {spec: {weight: 1}}, {spec: {limits: {cpu: 1}}}]
- of: pool
  with: {/spec/replicas: 2}
  subresource: scale
  accepts: [{spec: {replicas: 7}}]
  refuses: [{spec: {replicas: -1}}]
- of: pool
  subresource: scale
  refuses: [{spec: {replicas: 7}}]
- of: pool
  subresource: status
  accepts:
    - {status: {resources: {cpu: "4", nodes: 1}, nodeClassObservedGeneration: 3}}
    - &explained {status: {conditions: [&ready {type: Ready, status: "True", reason: Ready, message: "", lastTransitionTime: "2026-01-31T12:00:00Z"}]}}
  refuses:
    - {status: {nodes: many}}
    - &terse {status: {conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-31T12:00:00Z"}]}}
    - &no-reason {status: {conditions: [{<<: *ready, reason: ""}]}}
    - &twice {status: {conditions: [*ready, *ready]}}
    - {status: {conditions: [{<<: *ready, status: Maybe}]}}
    - {status: {conditions: [{<<: *ready, reason: two words}]}}
    - {status: {conditions: [{<<: *ready, observedGeneration: -1}]}}
- of: claim
  with: {/spec/resources: {requests: {cpu: "1"}}}
  accepts: [{metadata: {labels: {a: b}}}, {spec: {expireAfter: 720h}}]
  refuses:
    - {spec: {expireAfter: 1h}}
    - {spec: {nodeClassRef: {name: other}}}
    - {spec: {requirements: [{key: a, operator: Exists}]}}
    - {spec: {resources: {requests: {cpu: "2"}}}}
    - {spec: {taints: []}}
- of: claim
  subresource: status
  accepts:
    - {status: {nodeName: a, providerID: "kwok://a", imageID: b, capacity: {cpu: 1}, allocatable: {cpu: 900m}}}
    - {status: {lastPodEventTime: "2026-01-31T12:00:00Z"}}
    - *terse
    - *no-reason
  refuses: [*twice, {status: {lastPodEventTime: yesterday}}, {status: {capacity: {cpu: lots}}}]
- of: overlay
  with: {/spec/price: "1"}
  accepts: [{spec: {price: null, priceAdjustment: "-10%"}}]
  refuses: [{spec: {priceAdjustment: "-10%"}}]
- {of: overlay, subresource: status, accepts: [*explained], refuses: [*terse, *twice]}
- of: buffer
  subresource: status
  accepts:
    - *explained
    - {status: {replicas: 2, podTemplateRef: {name: a}, podTemplateGeneration: 1, provisioningStrategy: b}}
  refuses: [*terse, {status: {podTemplateRef: {name: ""}}}]
- {of: class, accepts: [{spec: {nodeRegistrationDelay: 5s}}]}
- {of: class, subresource: status, accepts: [*explained, *twice, {status: null}], refuses: [*terse]}
- of: ec2
  accepts: [{spec: {role: other}}, {spec: {role: null, instanceProfile: own}}]
  refuses: [{spec: {role: null}}, {spec: {instanceProfile: own}}]
- of: ec2
  subresource: status
  accepts:
    - status:
        subnets: [{id: subnet-1, zone: a, zoneID: az1}]
        securityGroups: [{id: sg-1}]
        amis: [{id: ami-1, deprecated: true, requirements: [{key: a, operator: DoesNotExist}]}]
        capacityReservations:
          - &reserved {id: cr-1, availabilityZone: a, instanceType: b, ownerID: "012345678901", instanceMatchCriteria: open}
  refuses:
    - {status: {subnets: [{id: subnet-1}]}}
    - {status: {amis: [{id: ami-1}]}}
    - {status: {capacityReservations: [{<<: *reserved, state: expired}]}}
