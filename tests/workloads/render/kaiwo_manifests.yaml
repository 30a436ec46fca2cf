# Our own manifests, written in each of the ways that Kaiwo's users write theirs.
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata: {name: no-gpus}
spec:
  user: ada
  image: example/tools:1
  entrypoint: |
    echo first
    echo second
  resources:
    requests: {cpu: 250m, memory: 300M}
    limits: {memory: 0.5Gi}
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata:
  name: inline-with-models
  annotations: {kaiwo.silogen.ai/gpu-preemption.enabled: "true"}
spec:
  user: ada@example.com
  gpus: 2
  gpuVendor: nvidia
  gpuModels: [teslap100, nvidiah100]
  resources:
    requests: {cpu: 3, memory: 6Gi}
    limits: {memory: 6Gi}
  job:
    apiVersion: batch/v1
    kind: Job
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: score, image: "example/score:1"}]
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata: {name: from-a-bucket}
spec:
  gpus: 0
  image: example/tools:1
  entrypoint: wc /data/in/words.txt
  storage:
    storageEnabled: true
    storageClassName: shared
    data:
      storageSize: 5Mi
      mountPath: /data
      download:
        s3:
        - endpointUrl: http://objects.invalid:9000
          accessKeyId: {secretName: objects, secretKey: id}
          secretKey: {secretName: objects, secretKey: secret}
          buckets:
          - name: corpus
            files: [{path: words.txt, targetPath: in/words.txt}]
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata: {name: ray-by-total}
spec:
  ray: true
  image: example/ray:1
  gpuVendor: nvidia
  gpus: 10
  entrypoint: python tune.py
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoJob
metadata: {name: ray-by-replica}
spec:
  ray: true
  replicas: 3
  gpusPerReplica: 2
  entrypoint: python src/embed.py
  env:
  - {name: MODEL, value: example/encoder}
  - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: token}}}
  storage:
    storageEnabled: true
    storageClassName: shared
    data:
      storageSize: 1Gi
      mountPath: /data
      download:
        git: [{repository: "https://example.com/embed.git", path: jobs/embed, targetPath: src}]
    huggingFace:
      storageSize: 30Gi
      mountPath: /models
      preCacheRepos: [{repoId: example/encoder, files: []}]
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata: {name: ray-serve}
spec:
  clusterQueue: serving
  priorityClass: urgent
  ray: true
  image: example/ray:1
  resources:
    requests: {cpu: 2000m, memory: 2.5Gi}
  serveConfigV2: |-
    applications:
    - {name: rank, import_path: "rank:app", route_prefix: /rank}
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata: {name: for-an-hour}
spec:
  image: example/notebook:1
  gpuVendor: nvidia
  gpus: 1
  duration: 3600s
  entrypoint: jupyter lab
---
apiVersion: kaiwo.silogen.ai/v1alpha1
kind: KaiwoService
metadata: {name: inline-deployment}
spec:
  deployment:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: proxy, labels: {role: proxy}}
    spec:
      replicas: 1
      selector: {matchLabels: {role: proxy}}
      template:
        metadata: {labels: {role: proxy}}
        spec:
          containers:
          - name: proxy
            image: example/proxy:1
            command: [proxy]
            args: [--port, "8080"]
            resources:
              requests: {cpu: 200m, memory: 64Mi}
              limits: {memory: 64Mi}
