"""The names that Cellwright puts on Kubernetes objects. Users may set none of them."""

INSTALLATION = "cellwright/installation"
WORKLOAD = "cellwright/workload"  # the workload's uid
ATTEMPT = "cellwright/attempt"
POD_SET = "cellwright/pod-set"
CERTIFICATION = "cellwright/certification"  # the uid of the test that needs an object
OWNER = "cellwright/owner"  # a digest of the user's name, by which their Services select
CONTENT = "cellwright/content"  # an annotation: the digest of a Service or ConfigMap
USED_BY = "used-by.cellwright/"  # then a workload's uid: a label on such an object
CONTAINERS = "cellwright/containers"  # an annotation: those that a Job's pod was rendered with
GATE = "cellwright/placement"
MAIN_CONTAINER = "kubectl.kubernetes.io/default-container"  # an annotation
AVOID = "cellwright/avoid"  # on a node, while Kueue admits: it is Bad, or wanted for a test
SIMULATED = "cellwright/simulated"

# What others put on their own Jobs and pods, to have them queued. See docs/adoption.md.
QUEUE = "cellwright/queue"
KAIWO_MANAGED = "kaiwo.silogen.ai/managed"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"  # where a Job made for Kaiwo names its queue
GANG = "cellwright/gang"
# What Cellwright puts on an adopted Job.
ADOPTED_JOB = "cellwright/adopted-job"  # on its template: the Job's uid
STOPPED = "cellwright/stopped"  # an annotation: why it is left suspended

HIVED = "hivedscheduler.microsoft.com/"
HIVED_ENABLE = f"{HIVED}pod-scheduling-enable"  # the resource by which a pod opts in
