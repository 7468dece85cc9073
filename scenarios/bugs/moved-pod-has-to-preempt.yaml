# A replica must not be moved if it would have to preempt, and could so lose its spread.
# Small expendable pods wait for any room there is, and would take that of each replacement. The scheduler would then choose the
# node where one large victim is enough, in the zone of another replica. The expired nodes must stay until the small pods have
# gone, and then be replaced.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moved-pod-has-to-preempt}
spec:
  duration: 55m
  catalog: ../catalogs/small.csv
  demand:
    - {workload: large, steps: [{at: 4m, replicas: 3}, {at: 38m, replicas: 0}]}
    - {workload: small, steps: [{at: 5m, replicas: 40}, {at: 38m, replicas: 0}]}
  expect:
    maxEvictions: 3
    trace: [{line: DisruptionBlocked RoomContested}, {line: Terminated Expired, min: 3}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  disruption: {expireAfter: 25m}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: shop}}}
      containers: [{name: main, resources: {requests: {cpu: 500m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: large}
spec:
  replicas: 0
  selector: {matchLabels: {app: large}}
  template:
    metadata: {labels: {app: large}}
    spec:
      priority: -100
      containers: [{name: main, resources: {requests: {cpu: 1400m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: small}
spec:
  replicas: 0
  selector: {matchLabels: {app: small}}
  template:
    metadata: {labels: {app: small}}
    spec:
      priority: -100
      containers: [{name: main, resources: {requests: {cpu: 200m}}}]
