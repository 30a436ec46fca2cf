"""Security contexts. workloads.render.security checks them against what the queue allows."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from controlplane.foundation.schema.envelope import matching
from workloads.spec.fields import Count, InsidePath, Issue, Part, unique, unsupported

SysctlName = Annotated[
    str, matching(r"[a-z0-9]([-_a-z0-9./]*[a-z0-9])?", "sysctl", "write it like net.core.somaxconn")
]
ProfileName = Annotated[InsidePath, matching(r"\S+", "profile", "leave out spaces", 1024)]


class Confinement(Part):
    """A seccomp or AppArmor profile."""

    type: Literal["RuntimeDefault", "Localhost", "Unconfined"]
    localhost_profile: ProfileName | None = None

    def issues(self) -> Iterator[Issue]:
        if (self.type == "Localhost") != bool(self.localhost_profile):
            yield "localhostProfile", "Goes with the type Localhost, and only with it."


class SELinuxOptions(Part):
    user: str = ""
    role: str = ""
    type: str = ""
    level: str = ""


class Capabilities(Part):
    add: list[str] = []
    drop: list[str] = []


class Sysctl(Part):
    name: SysctlName
    value: str


class SecurityContext(Part):
    """What a pod's context and a container's have in common."""

    run_as_user: Count | None = None
    run_as_group: Count | None = None
    run_as_non_root: bool | None = None
    seccomp_profile: Confinement | None = None
    app_armor_profile: Confinement | None = None
    se_linux_options: SELinuxOptions | None = None
    windows_options: Annotated[Any, unsupported("workloads run on Linux")] = None


class ContainerSecurity(SecurityContext):
    privileged: bool | None = None
    allow_privilege_escalation: bool | None = None
    read_only_root_filesystem: bool | None = None
    capabilities: Capabilities | None = None
    proc_mount: Literal["Default"] | None = None

    def issues(self) -> Iterator[Issue]:
        added = self.capabilities.add if self.capabilities else []
        if self.allow_privilege_escalation is False and (
            self.privileged or "CAP_SYS_ADMIN" in added
        ):
            yield "allowPrivilegeEscalation", "Cannot be false with privileged or CAP_SYS_ADMIN."


class PodSecurity(SecurityContext):
    fs_group: Count | None = None
    fs_group_change_policy: Literal["Always", "OnRootMismatch"] | None = None
    supplemental_groups: list[Count] = []
    supplemental_groups_policy: Literal["Merge", "Strict"] | None = None
    sysctls: Annotated[list[Sysctl], unique("name")] = []
