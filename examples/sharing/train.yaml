# It fills research's quota, and is guaranteed.
apiVersion: cellwright/v1
kind: Workload
metadata: {name: train}
spec:
  queue: research
  image: docker.io/library/busybox:1.37
  gpus: 16
  entrypoint: sleep 3600
