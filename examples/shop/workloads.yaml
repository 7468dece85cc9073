apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          minDomains: 3
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers:
        - name: web
          image: example.com/shop/web
          resources: {requests: {cpu: 750m, memory: 1Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 3
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: db}}
      containers:
        - name: db
          image: example.com/shop/db
          resources: {requests: {cpu: "4", memory: 20Gi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: recommend, namespace: shop}
spec:
  parallelism: 2
  completions: 10
  template:
    spec:
      restartPolicy: Never
      tolerations:
        - {key: batch, operator: Exists}
      containers:
        - name: train
          image: example.com/shop/recommend
          resources:
            requests: {cpu: "6", memory: 24Gi}
            limits: {nvidia.com/gpu: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      tolerations:
        - {operator: Exists}
      containers:
        - name: logs
          image: example.com/logs
          resources: {requests: {cpu: 100m, memory: 200Mi}}
