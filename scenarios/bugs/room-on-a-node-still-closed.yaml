# No pod may be evicted for room on a node that is yet to reopen.
# The orchestrator goes down as an empty, small node is checked, for longer than its move may take. The calls that reopen it
# fail, and are retried slowly. Meanwhile the pods of the large node come to fit on it. They must stay until it is open. The
# pool surges, so no steering holds them back.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: room-on-a-node-still-closed}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  timers: {replace: 1m, retry: 5m, step: 2s, audit: 1h}
  demand:
  - {workload: mail, steps: [{at: 3m, replicas: 1}, {at: 6m, replicas: 0}]}
  - {workload: import, steps: [{at: 9m, replicas: 0}]}
  faults: [{kind: OrchestratorDown, when: read, for: 75s}]
  expect:
    maxEvictions: 2
    maxNodesAtEnd: 1
    trace:
    - {line: ScaleDownFailed Empty}
    - {line: ScaleDown Underutilized, before: 12m}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  disruption: {budgets: [{nodes: 2}], drain: {surgeSingleReplicas: true}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 300m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail}
spec:
  replicas: 0
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
