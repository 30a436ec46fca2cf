# One rank for each GPU. The image needs MPI, sshd and ssh.
apiVersion: cellwright/v1
kind: Workload
metadata: {name: all-reduce}
spec:
  framework: mpi
  image: example/nccl-tests:1
  replicas: 2
  gpusPerReplica: 4
  entrypoint: mpirun all_reduce_perf -b 1M -e 1G -f 4
