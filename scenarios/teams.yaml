# One pool gives each team nodes of its own, through a label whose value it chooses. The controller is restarted while some boot.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: teams}
spec:
  duration: 2h
  demand:
    - {workload: red, steps: [{at: 40m, replicas: 1}]}
    - {workload: blue, steps: [{at: 10m, replicas: 3}]}
  faults: [{kind: Crash, at: 10m20s}]
  expect:
    maxPendingAtEnd: 0
    maxLaunched: 4
    maxNodesAtEnd: 2
    maxOverBoundPercent: 25
    trace: [{line: ScaleDown Underutilized}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: teams}
spec:
  requirements: [{key: example.com/team, operator: Exists}]
  placement: {gathering: Allow}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: red}
spec:
  replicas: 14
  template:
    metadata: {labels: {app: red}}
    spec:
      nodeSelector: {example.com/team: red}
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: blue}
spec:
  replicas: 0
  template:
    metadata: {labels: {app: blue}}
    spec:
      nodeSelector: {example.com/team: blue}
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 2Gi}}}]
