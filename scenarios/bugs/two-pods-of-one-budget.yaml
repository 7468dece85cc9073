# A node must not be kept for good because it has more pods of a disruption budget than may go at once.
# Two pods of a budget that allows one disruption share a large node. They can go in turn.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: two-pods-of-one-budget}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: import, steps: [{at: 5m, replicas: 0}]}]
  expect:
    maxEvictions: 2
    maxNodesAtEnd: 1
    trace: [{line: Terminated Underutilized}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  - {key: neap.dev/capacity-type, operator: In, values: [on-demand]}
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
    spec: {containers: [{name: main, resources: {requests: {cpu: "7"}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: shop}}}
