# A drain must not begin if it needs a disruption budget to recover through pods that will find no room.
# Two expendable pods share a drifted node, under a budget that lets one go at a time. Nothing is bought for the first, so the
# second could never follow. The node must stay until they have gone, and then be replaced at the first try.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: drift-over-expendable-pods}
spec:
  duration: 35m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: import, steps: [{at: 3m, replicas: 0}]}
  - {workload: filler, steps: [{at: 4m, replicas: 2}, {at: 30m, replicas: 0}]}
  faults: [{kind: NewImage, at: 5m}]
  expect:
    maxEvictions: 1
    trace: [{line: ScaleDown Drifted, max: 1}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  disruption: {consolidation: WhenEmpty, drain: {deadline: 5m}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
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
metadata: {name: filler}
spec:
  replicas: 0
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      priority: -100
      containers: [{name: main, resources: {requests: {cpu: 3}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: filler}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: filler}}}
