# A machine dies as it joins. Once Neap has given it up, the pod that waits must not have it reopened, again and again.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: dead-node-reopened}
spec:
  catalog: ../catalogs/small.csv
  duration: 40m
  seed: 2
  orchestrator: Nomad
  faults: [{kind: StaleView, at: 30s, for: 6m}, {kind: NodeFailure, at: 2m, for: 1m, rate: 1}]
  expect:
    maxWaitP99: 25m
    maxEvictions: 0
    trace: [{line: ScaleUpTimedOut FailedToJoin}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec: {nomad: {class: general}}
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
