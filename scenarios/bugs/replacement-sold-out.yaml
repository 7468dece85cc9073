# A node must not be closed again and again for a replacement that is sold out.
# A large node keeps pods that a small one could run, and no small one is to be had for two hours. The tries must soon be hours
# apart.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: replacement-sold-out}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: import, steps: [{at: 5m, replicas: 0}]}]
  faults: [{kind: SoldOut, instanceType: std-2, for: 2h}]
  expect:
    maxEvictions: 2
    trace: [{line: ScaleDownFailed Underutilized, min: 2, max: 4}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 300m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
