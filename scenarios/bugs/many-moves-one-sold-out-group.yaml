# Node after node must not be closed for a replacement from a group that is sold out.
# Six large nodes each keep a pod that a small one could run, and no small one is to be had for two hours. Each failed move must
# pause the whole pool, for longer each time.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: many-moves-one-sold-out-group}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  demand: [{workload: import, steps: [{at: 5m, replicas: 0}]}]
  faults: [{kind: SoldOut, instanceType: std-2, for: 2h}]
  expect:
    maxEvictions: 6
    trace: [{line: ScaleDownFailed Underutilized, min: 2, max: 4}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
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
  replicas: 6
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: shop}}}
      containers: [{name: main, resources: {requests: {cpu: 300m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 6
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
