# A daemon of low priority must make no machine larger, and the work must take its room.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: expendable-daemon-is-preempted}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  expect: {maxLaunched: 2, maxPendingAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: scavenger}
spec:
  selector: {matchLabels: {app: scavenger}}
  template:
    metadata: {labels: {app: scavenger}}
    spec: {priorityClassName: low, containers: [{name: main, resources: {requests: {cpu: 1}}}]}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low}
value: -100
