# A new leader must count booting machines against limits, even if their pool no longer offers them.
# The first lists hide the pool's group, so Neap spends the pool's whole limit on single machines. While those boot, a new
# leader finds a pool that sells only its group. It must buy nothing more.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: withdrawn-machine-and-limit}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  cloud: {boot: 5m}
  demand: [{workload: shop, steps: [{at: 2m, replicas: 6}]}]
  faults:
  - {kind: PartialLists, for: 30s, rate: 1}
  - {kind: TwoLeaders, at: 1m, for: 10s}
  expect:
    maxEvictions: 0
    maxLaunched: 3
    trace:
    - {line: launch std-2, before: 1m}
    - {line: NotTriggerScaleUp LimitReached, before: 5m}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  limits: {resources: {cpu: 6}}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-a], max: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
