# The verifier counted a machine that never joined against the pool's budget while the planner did
# not, and so dropped a sound plan.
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
