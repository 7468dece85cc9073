# A budget is a share of the nodes that a pool has, and not of machines on order, which may yet be cancelled.
# Two empty nodes may go while three machines are on order. Half of the pool is one node, so they must go one after the other.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: budget-of-cancelled-machines}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  cloud: {groupDelivery: 14m}
  demand: [{workload: import, steps: [{at: 8m, replicas: 0}]}]
  expect:
    maxEvictions: 0
    maxNodesAtEnd: 0
    trace:
    - {line: ScaleDown Empty, max: 1, before: 6m}
    - {line: ScaleDown NoLongerNeeded, min: 3}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  disruption: {budgets: [{nodes: 50%}], drain: {loadBalancerDelay: 5m}}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-a], max: 10, size: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: large}
spec: {pool: main, instanceTypes: [std-8], zones: [zone-a], max: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 3
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
