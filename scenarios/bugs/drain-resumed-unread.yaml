# A new leader must not go on with a drain that the last one had begun to undo.
# The first replica is slow to stop, and meanwhile another pod takes the room of the second, so the drain is undone. Neap
# crashes halfway through that, and the next leader finds the node closed and the room back. It must reopen the node, and check
# it afresh before it evicts anything.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: drain-resumed-unread}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: import, steps: [{at: 5m, replicas: 0}]}
  - {workload: mail, steps: [{at: 10m, replicas: 1}, {at: 14m, replicas: 0}]}
  faults:
  - {kind: StuckDrain, at: 5m, for: 8m, rate: 1}
  - {kind: Crash, when: undrain, for: 2m, rate: 1}
  expect:
    maxEvictions: 2
    trace: [{line: undrain, min: 2}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  limits: {nodes: 2}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 600m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 6500m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail}
spec:
  replicas: 0
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}
