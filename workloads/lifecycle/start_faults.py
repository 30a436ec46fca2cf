"""Tells a workload's own start faults from the cluster's, which may pass and are waited out."""

import re

from workloads.lifecycle.records import Reason

INVALID = "Invalid"
NAME_TAKEN = "NameTaken"
PODS_REFUSED = "FailedCreate"
PULL_FAULTS = ("ErrImagePull", "ImagePullBackOff")

_ALWAYS = ""
_BAD_IMAGE = (
    r"not found|manifest unknown|does not exist|denied|unauthorized|authorization failed"
    r"|no basic auth|no match for platform|no image found in"
)
# Not a full quota, a webhook that is down or a namespace that is being deleted.
_REFUSED_POD = (
    r"violates PodSecurity|denied (the )?request|security context constraint|is invalid"
    r"|not found|no PriorityClass|must specify|usage per|ratio per"
)
# By the reason that Kubernetes gives, what its message must say.
_OWN_FAULTS = {
    INVALID: _ALWAYS,
    "InvalidImageName": _ALWAYS,
    "ErrImageNeverPull": _ALWAYS,
    "CrashLoopBackOff": _ALWAYS,
    "RunContainerError": _ALWAYS,
    "CreateContainerConfigError": r"not found|couldn't find key|runAsNonRoot|non-root",
    "CreateContainerError": r"not found|no command specified|no such file|unable to find user",
    "FailedMount": r'(secret|configmap) ".*" not found|non-existent (secret|config) key|type check',
    PODS_REFUSED: _REFUSED_POD,
    "FailedCreateHeadPod": _REFUSED_POD,
    "FailedCreateWorkerPod": _REFUSED_POD,
    **dict.fromkeys(PULL_FAULTS, _BAD_IMAGE),
}
_CLUSTERS_FAULT = r"failed calling webhook|exceeded quota"
# What the provisioners of block storage answer to ReadWriteMany.
_ACCESS_MODE = re.compile(r"capabilit|access ?mode|multi.?(node|writer)|ReadWriteOnce", re.I)


def is_own_fault(fault: Reason) -> bool:
    """Whether another try would meet it again, until someone changes the workload."""
    pattern = _OWN_FAULTS.get(fault.reason)
    if pattern is None or re.search(_CLUSTERS_FAULT, fault.message):
        return False
    return re.search(pattern, fault.message, re.I) is not None


def refuses_access_mode(warning: str) -> bool:
    return _ACCESS_MODE.search(warning) is not None
