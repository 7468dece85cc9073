# A move must not count on its pods passing headroom by, even where other nodes are emptier.
# A replica lands in the headroom, and a second node is bought for that. The two large nodes have more room, but each runs a
# replica already, so the scheduler would choose the headroom again. Pool spare surges, so its evicted pods are not steered.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: pods-drawn-to-the-headroom}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: shop, steps: [{at: 3m, replicas: 3}]}]
  expect:
    minLaunched: 4
    maxLaunched: 4
    maxEvictions: 0
    trace: [{line: TriggeredScaleUp Headroom, min: 2, max: 2}, {line: DisruptionBlocked node-00001 Headroom}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-8]}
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
  replicas: 2
  selector: {matchLabels: {app: base}}
  template:
    metadata: {labels: {app: base}}
    spec:
      nodeSelector: {neap.dev/pool: main}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: base}}}
      containers: [{name: main, resources: {requests: {cpu: 100m}}}]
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
