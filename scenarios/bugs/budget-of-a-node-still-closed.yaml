# A node whose removal was undone keeps its place in the budget until it is open again.
# The orchestrator goes down as the first of two empty nodes is checked, for longer than the move may take. The calls that
# reopen the node fail, and are retried slowly. The second node must not go before they have worked.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: budget-of-a-node-still-closed}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  timers: {replace: 1m, retry: 1m, step: 2s, audit: 1h}
  faults: [{kind: OrchestratorDown, when: read, for: 75s}]
  expect:
    maxEvictions: 0
    maxNodesAtEnd: 0
    trace: [{line: ScaleDownFailed Empty}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  disruption: {budgets: [{nodes: 1}]}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-a], max: 10, size: 2}
