# A dead node must be given back though its evicted pods never finish stopping.
# The node is cut off for an hour and is not repaired, so it is removed by choice. Its drain must not be undone at the deadline,
# or the machine is paid for for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: dead-node-never-drains}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  cloud: {repairAfter: 3h}
  faults: [{kind: ZoneOutage, zone: zone-a, at: 5m, for: 1h}]
  expect:
    maxEvictions: 1
    trace:
    - {line: ScaleDown, max: 1}
    - {line: Terminated, before: 1h}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  disruption: {drain: {deadline: 5m}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 600m}}}]}
