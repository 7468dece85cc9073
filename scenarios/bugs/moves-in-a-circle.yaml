# A move that stranded a pod, and so saved nothing, must not be made again at once.
# The evicted pod is slow to stop, and another takes its room meanwhile, so a node is bought for it. Then the room is free
# again, and the same move looks as good as before. It must wait for the pool's pause, which is half an hour here.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-in-a-circle}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  timers: {undo: 30m, scan: 5s}
  demand:
  - {workload: shop, steps: [{at: 3m, replicas: 1}]}
  - {workload: import, steps: [{at: 7m, replicas: 0}, {at: 8m10s, replicas: 1}, {at: 13m, replicas: 0}]}
  faults: [{kind: StuckDrain, at: 7m, for: 5m, rate: 1}]
  expect:
    maxEvictions: 2
    trace:
    - {line: ScaleDown Underutilized, max: 1, before: 30m}
    - {line: TriggeredScaleUp pod/default/shop, min: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  disruption: {evictionsPerDay: {loneReplica: 10}}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: fixed}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  replicas: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: base}
spec:
  replicas: 1
  selector: {matchLabels: {app: base}}
  template:
    metadata: {labels: {app: base}}
    spec:
      nodeSelector: {neap.dev/pool: fixed}
      containers: [{name: main, resources: {requests: {cpu: 1200m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec:
      nodeSelector: {neap.dev/pool: fixed}
      containers: [{name: main, resources: {requests: {cpu: 700m}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 600m}}}]}
