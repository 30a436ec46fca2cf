# It is beyond research's quota, so it borrows.
apiVersion: cellwright/v1
kind: Workload
metadata: {name: sweep}
spec:
  queue: research
  image: docker.io/library/busybox:1.37
  gpus: 16
  entrypoint: sleep 3600
