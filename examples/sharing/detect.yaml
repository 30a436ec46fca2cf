# It fits vision's quota, so a borrower makes way for it.
apiVersion: cellwright/v1
kind: Workload
metadata: {name: detect}
spec:
  queue: vision
  image: docker.io/library/busybox:1.37
  gpus: 8
  entrypoint: sleep 3600
