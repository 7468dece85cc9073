# Expendable pods wait for any room there is, and took that of each replacement. The evicted replica then had to preempt,
# the scheduler chose a node in the zone of another replica, and the spread was lost.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moved-pod-has-to-preempt}
spec:
  duration: 40m
  catalog: ../catalogs/small.csv
  demand: [{workload: filler, steps: [{at: 5m, replicas: 40}]}]
  expect: {maxEvictions: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  disruption: {expireAfter: 20m}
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
metadata: {name: filler}
spec:
  replicas: 0
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      priority: -100
      containers: [{name: main, resources: {requests: {cpu: 600m}}}]
