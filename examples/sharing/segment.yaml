# It takes all of vision's quota, on whichever nodes are free by then.
apiVersion: cellwright/v1
kind: Workload
metadata: {name: segment}
spec:
  queue: vision
  image: docker.io/library/busybox:1.37
  gpus: 16
  entrypoint: sleep 3600
