# Services, a batch job and a system job on Nomad, through a rollout, a new image and a fall in demand.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: nomad}
spec:
  orchestrator: Nomad
  duration: 1h
  catalog: catalogs/small.csv
  demand:
    - {workload: web, steps: [{at: 10m, replicas: 24}, {at: 40m, replicas: 6}]}
    - {workload: report, steps: [{at: 15m, replicas: 4}, {at: 22m, replicas: 0}]}
  rollouts:
    - {workload: api, at: 5m}
  faults:
    - {kind: NewImage, at: 25m}
  expect: {maxPendingAtEnd: 0, maxWaitP99: 3m}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  nomad: {class: general}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
---
# This stands for migrate { max_parallel = 2 }.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 2, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: api, resources: {requests: {cpu: 250m, memory: 512Mi}}}]
      # This stands for the constraint distinct_hosts.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: api}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: report, resources: {requests: {cpu: "1", memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: logs, resources: {requests: {cpu: 50m, memory: 64Mi}}}]}
