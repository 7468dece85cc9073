# A move that is to save money must not end with one more node than was planned.
# Its spread pods have homes already, and a plan for growth must not buy for them again in another zone.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: spread-buys-past-its-move}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  demand: [{workload: import, steps: [{at: 5m, replicas: 0}]}]
  seed: 2
  expect:
    maxEvictions: 12
    trace: [{line: Consolidated 0.074, min: 2, max: 2}, {line: TriggeredScaleUp buying std-2, min: 2, max: 2}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, cpu-4]}
  disruption: {budgets: [{nodes: 100%}], evictionsPerDay: {perReplica: 10}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: shop}}}
      containers: [{name: main, resources: {requests: {cpu: 900m}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mail}
spec:
  replicas: 5
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1300m}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 3
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}
