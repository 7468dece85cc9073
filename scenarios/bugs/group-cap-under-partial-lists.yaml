# A created group that is missing from the lists must keep its place under maxGroups.
# A pod that needs another group arrives while the only one is hidden. No second may be created for it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: group-cap-under-partial-lists}
spec:
  duration: 15m
  catalog: ../catalogs/small.csv
  cloud: {groupCreation: 1m}
  demand: [{workload: model, steps: [{at: 6m, replicas: 1}]}]
  faults: [{kind: PartialLists, at: 5m, for: 90s, rate: 1}]
  expect:
    maxEvictions: 0
    trace: [{line: NotTriggerScaleUp model LimitReached, before: 6m30s}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  groups: {autoProvision: {maxGroups: 1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model}
spec:
  replicas: 0
  selector: {matchLabels: {app: model}}
  template:
    metadata: {labels: {app: model}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 1Gi}, limits: {nvidia.com/gpu: 1}}}]
