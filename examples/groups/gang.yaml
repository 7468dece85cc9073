# The pods of a gang get all their machines or none.
apiVersion: batch/v1
kind: Job
metadata: {name: solver}
spec:
  parallelism: 12
  template:
    metadata: {labels: {neap.dev/gang: solver}}
    spec:
      restartPolicy: Never
      containers:
        - name: rank
          image: example.com/solver
          resources: {requests: {cpu: 3500m, memory: 8Gi}}
