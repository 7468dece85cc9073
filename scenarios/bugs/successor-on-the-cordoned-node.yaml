# A pod whose successor would land on the draining node must not be evicted again and again.
# The pod tolerates every taint. It must stay while its node is merely wasteful, and be evicted once when the node drifts.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: successor-on-the-cordoned-node}
spec:
  duration: 30m
  catalog: ../catalogs/small.csv
  demand: [{workload: import, steps: [{at: 5m, replicas: 0}]}]
  faults: [{kind: NewImage, at: 15m}]
  expect:
    maxEvictions: 1
    maxNodesAtEnd: 1
    trace: [{line: Terminated Drifted}]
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
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {tolerations: [{operator: Exists}], containers: [{name: main, resources: {requests: {cpu: 300m}}}]}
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
