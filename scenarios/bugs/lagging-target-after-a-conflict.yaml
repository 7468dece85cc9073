# After a refused write, a listed target below the machines that Neap has ordered must not be believed.
# Lists lag, and show neither a group's growth nor its machines. Neap cancels one of them, and is refused as it has been
# delivered. It must keep the claims, and not spend the pool's limit again on a pod that needs another group.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: lagging-target-after-a-conflict}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: shop, steps: [{at: 1m5s, replicas: 2}, {at: 1m20s, replicas: 1}]}
  - {workload: import, steps: [{at: 1m30s, replicas: 1}]}
  faults: [{kind: LaggingLists, at: 1m, for: 3m, delay: 100s}]
  expect:
    maxEvictions: 0
    maxLaunched: 3
    trace: [{line: refused small machines}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  limits: {nodes: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-a], max: 10}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: large}
spec: {pool: main, instanceTypes: [std-8], zones: [zone-a], max: 10}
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
      nodeSelector: {node.kubernetes.io/instance-type: std-2}
      containers: [{name: main, resources: {requests: {cpu: 1500m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 0
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
