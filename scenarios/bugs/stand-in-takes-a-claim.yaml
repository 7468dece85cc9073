# A machine that a group starts in the place of a lost one must not take the claim of a growth that is yet to happen.
# Neap decides to grow the group by two, and cannot store that for a minute. Meanwhile the group loses its machine and starts
# another. The growth must not then buy a machine for which no claim waits.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: stand-in-takes-a-claim}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  demand: [{workload: shop, steps: [{at: 5m, replicas: 3}]}]
  faults:
  - {kind: OrchestratorDown, at: 5m, when: TriggeredScaleUp, for: 1m}
  - {kind: SpotLoss, at: 5m, when: TriggeredScaleUp, for: 1s, delay: 1s, rate: 1}
  expect:
    maxEvictions: 1
    maxNodesAtEnd: 3
    trace: [{line: boot, min: 2, max: 2, before: 6m}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: neap.dev/capacity-type, operator: In, values: [spot]}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: spot}
spec: {pool: main, instanceTypes: [std-8], zones: [zone-a], max: 10, capacityType: spot}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
