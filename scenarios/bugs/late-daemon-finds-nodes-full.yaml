# A DaemonSet that is created late must get its room, and each node must be replaced only once for it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: late-daemon-finds-nodes-full}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  rollouts: [{workload: logs, at: 5m}]
  expect:
    maxEvictions: 2
    maxPendingAtEnd: 0
    trace: [{line: ScaleDown DaemonWithoutRoom, min: 2, max: 2}]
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
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}
