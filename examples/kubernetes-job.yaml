# A plain Job is accepted as it is, with its Service and its ConfigMap, and its GPUs are counted.
apiVersion: batch/v1
kind: Job
metadata:
  name: embed
  labels: {cellwright/queue: default}
spec:
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      subdomain: shards
      containers:
      - name: embed
        image: example/embed:1
        envFrom: [{configMapRef: {name: embed}}]
        resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: Service
metadata: {name: shards}
spec:
  clusterIP: None
  selector: {job-name: embed}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: embed}
data: {LEADER: embed-0.shards}
