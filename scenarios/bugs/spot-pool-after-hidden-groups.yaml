# While lists hide all its groups, a pool seems to sell on-demand machines. That must not make it ask pods for
# their consent to spot afterwards, when spot is all that it has.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: spot-pool-after-hidden-groups}
spec:
  catalog: ../catalogs/small.csv
  duration: 40m
  demand: [{workload: shop, steps: [{at: 6m, replicas: 1}]}]
  faults: [{kind: PartialLists, at: 1m, for: 2m, rate: 1}]
  expect:
    maxWaitP99: 3m
    maxEvictions: 0
    trace: [{line: fault PartialLists ends, before: 6m}, {line: TriggeredScaleUp buying spot, before: 7m}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec: {}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-b], capacityType: spot, max: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
