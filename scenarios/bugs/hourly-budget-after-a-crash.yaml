# A removal counts against the hourly budget even if its leader crashed between storing the claim and the ledger.
# A removal in pool other leaves a write of the ledger without an answer, and waiting for a retry. Meanwhile a removal begins in
# pool main, and Neap crashes once its claim is stored. The next leader must not remove main's second node within the hour.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: hourly-budget-after-a-crash}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  timers: {retry: 5m, step: 2s, audit: 1h}
  demand:
  - {workload: mail, steps: [{at: 5m, replicas: 0}]}
  - {workload: shop, steps: [{at: 7m, replicas: 0}]}
  faults:
  - {kind: LostReply, when: ScaleDown, for: 2s, rate: 1}
  - {kind: Crash, when: claim main Draining, for: 5m, rate: 1}
  expect:
    maxEvictions: 0
    trace:
    - {line: stop crashed}
    - {line: Terminated Empty, min: 2, max: 2, before: 1h}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  disruption: {budgets: [{nodes: 1, perHour: 1}]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: other}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {neap.dev/pool: main}
      containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail}
spec:
  replicas: 1
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec:
      nodeSelector: {neap.dev/pool: other}
      containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
