# Jobs that come and go as a CSV says, on a pool with a cap on its bill.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: batch-queue}
spec:
  duration: 1h
  arrivals: workloads/batch-queue.csv
  expect: {maxEvictions: 0, maxPendingAtEnd: 0, maxNodesAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: batch}
spec:
  limits: {hourlyCost: "4"}
  disruption: {consolidation: WhenEmpty}
---
apiVersion: batch/v1
kind: Job
metadata: {name: encode}
spec:
  parallelism: 0
  template:
    metadata: {labels: {app: encode}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: app, resources: {requests: {cpu: 2, memory: 2Gi}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 0
  template:
    metadata: {labels: {app: report}}
    spec:
      restartPolicy: Never
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 8Gi}}}]
