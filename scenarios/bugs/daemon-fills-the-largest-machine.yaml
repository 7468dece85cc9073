# A daemon must not keep work from the machines that are too small for it.
# It would leave no room for a pod on a large machine, and never starts on a small one.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: daemon-fills-the-largest-machine}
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
metadata: {name: big}
spec:
  selector: {matchLabels: {app: big}}
  template:
    metadata: {labels: {app: big}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
