# A group's first machine never joins. Another owner's node shows that the cloud's ids are the nodes', so it is given back.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: only-machine-never-joins}
spec:
  catalog: ../catalogs/small.csv
  duration: 30m
  seed: 2
  faults: [{kind: NeverJoin, at: 1m, for: 3m, rate: 1}, {kind: TargetChanged, at: 2m}]
  expect:
    maxEvictions: 0
    trace: [{line: ScaleUpTimedOut FailedToJoin}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec: {}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-b], max: 5}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: theirs}
spec: {pool: someone-else, instanceTypes: [std-2], zones: [zone-b], max: 1, min: 1, size: 1}
