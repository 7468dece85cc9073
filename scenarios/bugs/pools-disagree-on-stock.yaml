# Where two pools have read different figures for one stock, the planner must take the lower, or the verifier drops its plan.
# Pool early gives two reserved machines back, and reads at once that all three are free. Pool late still knows of one when it
# needs three machines.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: pools-disagree-on-stock}
spec:
  duration: 20m
  catalog: ../catalogs/reserved.csv
  timers: {catalog: 10m}
  demand:
  - {workload: import, steps: [{at: 11m, replicas: 0}]}
  - {workload: shop, steps: [{at: 18m, replicas: 3}]}
  expect:
    maxEvictions: 2
    trace:
    - {line: Terminated reserved, min: 2, before: 17m}
    - {line: boot on-demand, min: 2, before: 19m}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: early}
spec:
  requirements:
  - {key: neap.dev/capacity-type, operator: In, values: [reserved, on-demand]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: late}
spec:
  requirements:
  - {key: neap.dev/capacity-type, operator: In, values: [reserved, on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 2
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec:
      nodeSelector: {neap.dev/pool: early}
      containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {neap.dev/pool: late}
      containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
