# The check of a closed node must try the places that the plan found for its pods, as a greedy search may miss them.
# The plan puts mail in free room in zone-b, and buys a small node for shop, which has to stay in zone-a. A greedy search gives
# the small node to mail, and leaves shop with none. The move must not be undone for that.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: second-check-ignores-plan}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  demand:
  - {workload: base, steps: [{at: 3m, replicas: 1}]}
  - {workload: import, steps: [{at: 7m, replicas: 0}]}
  expect:
    maxLaunched: 3
    maxEvictions: 2
    trace:
    - {line: ScaleDown, max: 1}
    - {line: Terminated Underutilized}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2, std-8]}
  - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: other}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [cpu-4]}
  - {key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: base}
spec:
  replicas: 0
  selector: {matchLabels: {app: base}}
  template:
    metadata: {labels: {app: base}}
    spec:
      nodeSelector: {neap.dev/pool: other}
      containers: [{name: main, resources: {requests: {cpu: 1, memory: 1500Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: zone-a}
      containers: [{name: main, resources: {requests: {cpu: 900m}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mail}
spec:
  replicas: 1
  selector: {matchLabels: {app: mail}}
  template:
    metadata: {labels: {app: mail}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1300m, memory: 4600Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 1
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 5500m}}}]}
