# A machine that never joined must not count against the pool's budget, to the verifier as to the planner.
# A node empties while such a machine is shutting down. The plan that removes the node must not be dropped.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: given-up-machine-and-budget}
spec:
  duration: 25m
  catalog: ../catalogs/small.csv
  cloud: {shutdown: 3m}
  demand:
    - {workload: web, steps: [{at: 19m, replicas: 0}]}
    - {workload: model, steps: [{at: 3m, replicas: 1}]}
  faults: [{kind: NeverJoin, at: 3m, for: 1m, rate: 1}]
  expect:
    maxEvictions: 0
    trace: [{line: fault NeverJoin}, {line: terminate, before: 19m}, {line: ScaleDown Empty, before: 21m}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {node.kubernetes.io/instance-type: std-2}
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model}
spec:
  replicas: 0
  selector: {matchLabels: {app: model}}
  template:
    metadata: {labels: {app: model}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 1Gi}, limits: {nvidia.com/gpu: 1}}}]
