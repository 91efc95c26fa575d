types:
  - {name: small, cpu: 16, price: 0.1}
  - {name: one, cpu: 16, price: 1, devices: [{count: 1}]}
  - {name: four, cpu: 16, price: 3, devices: [{count: 4}]}
expect:
  refuse:
    - {pods: {greedy: 1}, reason: Devices, says: "has all the devices"}
    - {pods: {orphan: 1}, reason: Device, says: "ResourceClaimTemplate default/orphan does not exist"}
    - {pods: {classless: 1}, reason: Device, says: "DeviceClass tpu does not exist"}
    - {pods: {garbled: 1}, reason: Device, says: "not valid CEL"}
    - {pods: {absurd: 1}, reason: Device, says: "a count from 1 to 32"}
---
kind: DeviceClass
metadata: {name: gpu}
---
kind: ResourceClaimTemplate
metadata: {name: greedy}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, count: 5}}
---
kind: Deployment
metadata: {name: greedy}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: greedy}]
---
kind: Deployment
metadata: {name: orphan}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: orphan}]
---
kind: ResourceClaimTemplate
metadata: {name: classless}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: tpu}}
---
kind: Deployment
metadata: {name: classless}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: classless}]
---
kind: ResourceClaimTemplate
metadata: {name: garbled}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "device.driver =="}}]}}
---
kind: Deployment
metadata: {name: garbled}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: garbled}]
---
kind: ResourceClaimTemplate
metadata: {name: absurd}
spec:
  spec:
    devices:
      requests:
        - {exactly: {deviceClassName: gpu, count: 2147483647}}
---
kind: Deployment
metadata: {name: absurd}
spec:
  replicas: 1
  template:
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: absurd}]
