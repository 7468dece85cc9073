# A node must not be drained as empty if a disruption budget refuses the eviction of its expendable pods.
# Such a drain would run to its deadline, be undone and begin again, and hold up every other removal.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: budget-over-expendable-pods}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  demand: [{workload: web, steps: [{at: 5m, replicas: 0}]}]
  expect:
    maxEvictions: 0
    trace: [{line: DisruptionBlocked poddisruptionbudget/default/filler}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 1Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler}
spec:
  replicas: 2
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      priority: -100
      containers: [{name: app, image: app, resources: {requests: {cpu: 250m, memory: 1Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: filler}
spec: {minAvailable: 2, selector: {matchLabels: {app: filler}}}
