# Pods must not be moved if the scheduler would put them into headroom, which is then bought again.
# A pod lands in the headroom, and a second node is bought for that. Later the pod would fit on the node of pool main, but the
# scheduler prefers the empty one. Pool spare surges, so its evicted pods are not steered.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-fill-the-headroom}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: shop, steps: [{at: 3m, replicas: 1}]}
  - {workload: import, steps: [{at: 8m, replicas: 0}]}
  expect:
    minLaunched: 3
    maxLaunched: 3
    maxEvictions: 0
    trace: [{line: TriggeredScaleUp Headroom, min: 2, max: 2}, {line: DisruptionBlocked node-00002 Headroom, min: 2}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: spare}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  headroom: {pods: [{count: 1, requests: {cpu: 1500m}}]}
  disruption: {drain: {surgeSingleReplicas: true}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: base}
spec:
  replicas: 1
  selector: {matchLabels: {app: base}}
  template:
    metadata: {labels: {app: base}}
    spec:
      nodeSelector: {neap.dev/pool: main}
      containers: [{name: main, resources: {requests: {cpu: 1200m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec:
      nodeSelector: {neap.dev/pool: main}
      containers: [{name: main, resources: {requests: {cpu: 700m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 600m}}}]}
