from controlplane.foundation.wakeups import Wakeup

RUNS = Wakeup("certification.reconcile", queue="celery")
# Jobs read logs, which can take long.
JOBS = Wakeup("certification.reconcile_jobs", queue="slow")
POLICIES = Wakeup("certification.apply_policies", queue="celery")
