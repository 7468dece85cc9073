# A new leader must count the groups that earlier ones created against maxGroups, even if its lists lack them.
# The pool's one group is empty, so no claim names it, and every list hides it from the new leader. A pod that needs another
# group must wait until the first has been deleted.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: group-cap-under-a-new-leader}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  cloud: {groupCreation: 1m}
  timers: {empty-group: 10m}
  demand:
  - {workload: shop, steps: [{at: 3m, replicas: 0}]}
  - {workload: import, steps: [{at: 8m, replicas: 1}]}
  faults:
  - {kind: PartialLists, at: 7m, for: 3m, rate: 1}
  - {kind: TwoLeaders, at: 7m, for: 10s}
  expect:
    maxEvictions: 0
    maxPendingAtEnd: 0
    trace:
    - {line: Terminated Empty, before: 7m}
    - {line: NotTriggerScaleUp import LimitReached, before: 10m}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  groups: {autoProvision: {maxGroups: 1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 0
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
