# A plan must not assume that pods stay off a new, empty node that holds headroom: the scheduler prefers it.
# A pod lands in the headroom, and a second node is bought for that. The pod's own node may be consolidated while the new one is
# still too young to go. It must stay, or the headroom is bought again for ever. Pool spare surges, so its evicted pods are not
# steered.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: new-node-holds-the-headroom}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: shop, steps: [{at: 3m, replicas: 1}]}]
  expect:
    minLaunched: 3
    maxLaunched: 3
    maxEvictions: 0
    trace: [{line: TriggeredScaleUp Headroom, min: 2, max: 2}, {line: DisruptionBlocked node-00002 Headroom}]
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
  disruption: {consolidateAfter: 3m, drain: {surgeSingleReplicas: true}}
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
metadata: {name: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 600m}}}]}
