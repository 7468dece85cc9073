# A drain must not wait for a second replica of an expendable pod, for which nothing is ever bought.
# The pool surges single replicas. Its large node is replaced by a small one, on which the expendable pod has no room. The drain
# must finish at the first try.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: surge-of-an-expendable-pod}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: import, steps: [{at: 5m, replicas: 0}]}
  - {workload: filler, steps: [{at: 5m, replicas: 1}]}
  expect:
    maxEvictions: 2
    maxNodesAtEnd: 1
    trace:
    - {line: ScaleDown Underutilized, max: 1}
    - {line: surge shop}
    - {line: evict filler}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  disruption: {drain: {surgeSingleReplicas: true}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler}
spec:
  replicas: 0
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      priority: -100
      containers: [{name: main, resources: {requests: {cpu: 3}}}]
