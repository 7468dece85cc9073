# The replicas of a workload must not all be evicted at once.
# Both share a large node that is no longer worth its price. The second must wait for the successor of the first.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: all-replicas-evicted-together}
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
