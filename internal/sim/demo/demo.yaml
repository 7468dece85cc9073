# A small shop: two services that rise and fall, a burst of batch work, a GPU model, and a
# moment in which spot machines are taken back. The general pool has the safe defaults: amd64, on
# demand. The pool for jobs opts into spot and arm64 by naming them.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: demo}
spec:
  duration: 8784h
  cloud: {boot: 40s}
  demand:
    - {workload: web, wave: {min: 8, max: 70, peak: 14m, period: 36m}}
    - {workload: api, wave: {min: 6, max: 40, peak: 17m, period: 36m}}
    - {workload: batch, wave: {min: 0, max: 24, peak: 8m, period: 16m, every: 8m}}
    - {workload: model, wave: {min: 0, max: 2, peak: 24m, period: 48m, every: 12m}}
  faults:
    - {kind: SpotLoss, at: 19m, for: 1m, rate: 0.4}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {budgets: [{nodes: 30%}]}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: jobs}
spec:
  requirements:
    - {key: neap.dev/capacity-type, operator: In, values: [spot]}
    - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
  taints: [{key: jobs, effect: NoSchedule}]
  disruption: {budgets: [{nodes: 100%}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 8
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 25%, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 6
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 3Gi}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache}
spec:
  replicas: 3
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      nodeSelector: {neap.dev/capacity-type: on-demand}
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 12Gi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cache}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: cache}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch}
spec:
  parallelism: 0
  template:
    metadata: {labels: {app: batch}}
    spec:
      restartPolicy: Never
      nodeSelector: {neap.dev/pool: jobs}
      tolerations: [{key: jobs, operator: Exists}]
      containers: [{name: app, image: app, resources: {requests: {cpu: 2, memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model}
spec:
  replicas: 0
  selector: {matchLabels: {app: model}}
  template:
    metadata: {labels: {app: model}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata: {labels: {app: log-agent}}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 128Mi}}}]
