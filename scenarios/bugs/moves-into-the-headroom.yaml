# A pod that tolerates the steering taint lands in a pool's headroom, which is bought again. It must not be
# moved, as nothing can keep it out of the new headroom.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-into-the-headroom}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: shop, steps: [{at: 3m, replicas: 1}]}]
  expect:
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
  disruption: {consolidateAfter: 3m, evictionsPerDay: {loneReplica: 20}}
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
    spec:
      tolerations: [{operator: Exists, effect: PreferNoSchedule}]
      containers: [{name: main, resources: {requests: {cpu: 600m}}}]
