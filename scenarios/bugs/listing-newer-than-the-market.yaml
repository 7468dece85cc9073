# A group that comes back into the lists must keep the claims of its machines.
# Every list hides the group for three minutes, so the market no longer has it. The listing that brings it back must not be
# judged by that market, in which no pool owns it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: listing-newer-than-the-market}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  faults: [{kind: PartialLists, at: 5m, for: 3m, rate: 1}]
  expect:
    maxLaunched: 2
    maxEvictions: 0
    trace: [{line: DisruptionBlocked StateUnknown}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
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
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
