# Forty services, no two of one size, and a log agent on every node. Replicas are those at each one's peak.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-01}
spec:
  replicas: 48
  selector: {matchLabels: {app: svc-01}}
  template:
    metadata: {labels: {app: svc-01}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: svc-01}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 400m, memory: 1216Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-02}
spec:
  replicas: 119
  selector: {matchLabels: {app: svc-02}}
  template:
    metadata: {labels: {app: svc-02}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 150m, memory: 608Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-03}
spec:
  replicas: 35
  selector: {matchLabels: {app: svc-03}}
  template:
    metadata: {labels: {app: svc-03}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1024Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-04}
spec:
  replicas: 50
  selector: {matchLabels: {app: svc-04}}
  template:
    metadata: {labels: {app: svc-04}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1000m, memory: 8192Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-05}
spec:
  replicas: 116
  selector: {matchLabels: {app: svc-05}}
  template:
    metadata: {labels: {app: svc-05}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 416Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: svc-05}
spec: {maxUnavailable: 20%, selector: {matchLabels: {app: svc-05}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-06}
spec:
  replicas: 84
  selector: {matchLabels: {app: svc-06}}
  template:
    metadata: {labels: {app: svc-06}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 608Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-07}
spec:
  replicas: 37
  selector: {matchLabels: {app: svc-07}}
  template:
    metadata: {labels: {app: svc-07}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 2000m, memory: 12288Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-08}
spec:
  replicas: 23
  selector: {matchLabels: {app: svc-08}}
  template:
    metadata: {labels: {app: svc-08}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 750m, memory: 4608Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-09}
spec:
  replicas: 41
  selector: {matchLabels: {app: svc-09}}
  template:
    metadata: {labels: {app: svc-09}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: svc-09}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 150m, memory: 160Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-10}
spec:
  replicas: 41
  selector: {matchLabels: {app: svc-10}}
  template:
    metadata: {labels: {app: svc-10}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 400m, memory: 3264Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-11}
spec:
  replicas: 54
  selector: {matchLabels: {app: svc-11}}
  template:
    metadata: {labels: {app: svc-11}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1000m, memory: 2048Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-12}
spec:
  replicas: 28
  selector: {matchLabels: {app: svc-12}}
  template:
    metadata: {labels: {app: svc-12}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 3000m, memory: 6144Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-13}
spec:
  replicas: 38
  selector: {matchLabels: {app: svc-13}}
  template:
    metadata: {labels: {app: svc-13}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 750m, memory: 2304Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: svc-13}
spec: {maxUnavailable: 20%, selector: {matchLabels: {app: svc-13}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-14}
spec:
  replicas: 80
  selector: {matchLabels: {app: svc-14}}
  template:
    metadata: {labels: {app: svc-14}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 250m, memory: 512Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-15}
spec:
  replicas: 94
  selector: {matchLabels: {app: svc-15}}
  template:
    metadata: {labels: {app: svc-15}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 320Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-16}
spec:
  replicas: 76
  selector: {matchLabels: {app: svc-16}}
  template:
    metadata: {labels: {app: svc-16}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 832Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-17}
spec:
  replicas: 78
  selector: {matchLabels: {app: svc-17}}
  template:
    metadata: {labels: {app: svc-17}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: svc-17}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 2048Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-18}
spec:
  replicas: 70
  selector: {matchLabels: {app: svc-18}}
  template:
    metadata: {labels: {app: svc-18}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1536Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-19}
spec:
  replicas: 22
  selector: {matchLabels: {app: svc-19}}
  template:
    metadata: {labels: {app: svc-19}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 3000m, memory: 3072Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-20}
spec:
  replicas: 79
  selector: {matchLabels: {app: svc-20}}
  template:
    metadata: {labels: {app: svc-20}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 250m, memory: 1024Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-21}
spec:
  replicas: 41
  selector: {matchLabels: {app: svc-21}}
  template:
    metadata: {labels: {app: svc-21}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1500m, memory: 4608Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: svc-21}
spec: {maxUnavailable: 20%, selector: {matchLabels: {app: svc-21}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-22}
spec:
  replicas: 71
  selector: {matchLabels: {app: svc-22}}
  template:
    metadata: {labels: {app: svc-22}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 750m, memory: 6144Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-23}
spec:
  replicas: 49
  selector: {matchLabels: {app: svc-23}}
  template:
    metadata: {labels: {app: svc-23}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1500m, memory: 3072Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-24}
spec:
  replicas: 27
  selector: {matchLabels: {app: svc-24}}
  template:
    metadata: {labels: {app: svc-24}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 2000m, memory: 2048Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-25}
spec:
  replicas: 136
  selector: {matchLabels: {app: svc-25}}
  template:
    metadata: {labels: {app: svc-25}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: svc-25}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 150m, memory: 320Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-26}
spec:
  replicas: 40
  selector: {matchLabels: {app: svc-26}}
  template:
    metadata: {labels: {app: svc-26}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 250m, memory: 768Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-27}
spec:
  replicas: 41
  selector: {matchLabels: {app: svc-27}}
  template:
    metadata: {labels: {app: svc-27}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1000m, memory: 1024Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-28}
spec:
  replicas: 40
  selector: {matchLabels: {app: svc-28}}
  template:
    metadata: {labels: {app: svc-28}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 3000m, memory: 12288Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-29}
spec:
  replicas: 29
  selector: {matchLabels: {app: svc-29}}
  template:
    metadata: {labels: {app: svc-29}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 750m, memory: 3072Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: svc-29}
spec: {maxUnavailable: 20%, selector: {matchLabels: {app: svc-29}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-30}
spec:
  replicas: 44
  selector: {matchLabels: {app: svc-30}}
  template:
    metadata: {labels: {app: svc-30}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1000m, memory: 3072Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-31}
spec:
  replicas: 45
  selector: {matchLabels: {app: svc-31}}
  template:
    metadata: {labels: {app: svc-31}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 192Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-32}
spec:
  replicas: 87
  selector: {matchLabels: {app: svc-32}}
  template:
    metadata: {labels: {app: svc-32}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 250m, memory: 2048Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-33}
spec:
  replicas: 47
  selector: {matchLabels: {app: svc-33}}
  template:
    metadata: {labels: {app: svc-33}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: svc-33}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: 2000m, memory: 4096Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-34}
spec:
  replicas: 33
  selector: {matchLabels: {app: svc-34}}
  template:
    metadata: {labels: {app: svc-34}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 3000m, memory: 9216Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-35}
spec:
  replicas: 45
  selector: {matchLabels: {app: svc-35}}
  template:
    metadata: {labels: {app: svc-35}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 3000m, memory: 18432Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-36}
spec:
  replicas: 31
  selector: {matchLabels: {app: svc-36}}
  template:
    metadata: {labels: {app: svc-36}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1500m, memory: 9216Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-37}
spec:
  replicas: 49
  selector: {matchLabels: {app: svc-37}}
  template:
    metadata: {labels: {app: svc-37}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 1500m, memory: 1536Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: svc-37}
spec: {maxUnavailable: 20%, selector: {matchLabels: {app: svc-37}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-38}
spec:
  replicas: 63
  selector: {matchLabels: {app: svc-38}}
  template:
    metadata: {labels: {app: svc-38}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 3072Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-39}
spec:
  replicas: 54
  selector: {matchLabels: {app: svc-39}}
  template:
    metadata: {labels: {app: svc-39}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 750m, memory: 1536Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: svc-40}
spec:
  replicas: 60
  selector: {matchLabels: {app: svc-40}}
  template:
    metadata: {labels: {app: svc-40}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: 400m, memory: 416Mi}}}]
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
