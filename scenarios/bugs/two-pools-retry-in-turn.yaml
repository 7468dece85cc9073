# Pools that each try a sold-out replacement must back off fast enough to leave the cluster some rest.
# Each of two pools has a large node whose pods a small one could run, and no small one is to be had for two hours. A pool's
# pause must outlast the back-off of the sold-out group after two failures.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: two-pools-retry-in-turn}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: shop-import, steps: [{at: 5m, replicas: 0}]}
  - {workload: mail-import, steps: [{at: 15m, replicas: 0}]}
  faults: [{kind: SoldOut, instanceType: std-2, for: 2h}]
  expect:
    maxEvictions: 4
    trace: [{line: ScaleDownFailed Underutilized, min: 4, max: 6}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: shop}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: shop-small}
spec: {pool: shop, instanceTypes: [std-2], zones: [zone-a], max: 10}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: shop-large}
spec: {pool: shop, instanceTypes: [std-8], zones: [zone-a], max: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {neap.dev/pool: shop}
      containers: [{name: main, resources: {requests: {cpu: 300m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop-import}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop-import}}
  template:
    metadata: {labels: {app: shop-import}}
    spec:
      nodeSelector: {neap.dev/pool: shop}
      containers: [{name: main, resources: {requests: {cpu: 7}}}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: mail}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: mail-small}
spec: {pool: mail, instanceTypes: [std-2], zones: [zone-a], max: 10}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: mail-large}
spec: {pool: mail, instanceTypes: [std-8], zones: [zone-a], max: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail}
spec:
  replicas: 2
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec:
      nodeSelector: {neap.dev/pool: mail}
      containers: [{name: main, resources: {requests: {cpu: 300m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail-import}
spec:
  replicas: 1
  selector: {matchLabels: {app: mail-import}}
  template:
    metadata: {labels: {app: mail-import}}
    spec:
      nodeSelector: {neap.dev/pool: mail}
      containers: [{name: main, resources: {requests: {cpu: 7}}}]
