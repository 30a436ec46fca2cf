"""Drafts: the pod groups that a spec describes, before planning fills in their templates."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from controlplane.cluster.inventory.gpu_models import gpu_vendor
from controlplane.foundation.schema import Json
from workloads.render.context import Context
from workloads.render.edits import all_containers
from workloads.render.plan import HEAD, SUBMITTER, WORKERS
from workloads.spec import Framework
from workloads.spec.kubernetes.controllers import RayCluster
from workloads.spec.kubernetes.pods import PodTemplate

DEFAULT_RAY_GROUP = "default-worker-group"


@dataclass(slots=True)
class Draft:
    name: str
    role: str  # WORKERS, HEAD or SUBMITTER
    template: Json
    path: str = ""  # the template's path in the manifest, if the user wrote one
    replicas: int | None = None  # as the user wrote it next to that template
    ray_start_params: dict[str, str] = field(default_factory=dict)

    @property
    def pod(self) -> Json:
        pod: Json = self.template["spec"]
        return pod

    @property
    def main(self) -> Json:
        """The container that gets the entrypoint and the GPUs."""
        container: Json = self.pod["containers"][0]
        return container

    @property
    def containers(self) -> list[Json]:
        return all_containers(self.pod)

    def containers_with_paths(self) -> Iterator[tuple[str, Json]]:
        """Each container, with its path in the manifest."""
        for key in ("containers", "initContainers"):
            for index, container in enumerate(self.pod.get(key, [])):
                yield f"{self.path}.spec.{key}[{index}]", container


def draft_groups(context: Context) -> list[Draft]:
    spec = context.spec
    if spec.ray_cluster:
        return _ray_groups(context, *spec.ray_cluster)
    if spec.framework is Framework.RAY:
        return [blank(HEAD, HEAD, "ray-head"), blank(DEFAULT_RAY_GROUP, WORKERS, "ray-worker")]
    if inline := spec.job or spec.deployment:
        path, template = next(spec.templates())
        return [_inline(WORKERS, WORKERS, path, template, inline.spec.replicas)]
    return [blank(WORKERS, WORKERS, "workload")]


def draft_submitter(context: Context) -> Draft:
    job = context.spec.ray_job
    if job and (template := job.spec.submitter_pod_template):
        return _inline(SUBMITTER, SUBMITTER, "spec.rayJob.spec.submitterPodTemplate", template)
    return blank(SUBMITTER, SUBMITTER, "ray-job-submitter")


def blank(name: str, role: str, container: str) -> Draft:
    template = {"metadata": {}, "spec": {"containers": [{"name": container}]}}
    return Draft(name, role, template)


def _inline(
    name: str, role: str, path: str, template: PodTemplate, replicas: int | None = None
) -> Draft:
    metadata = template.metadata
    meta = {"labels": dict(metadata.labels), "annotations": dict(metadata.annotations)}
    return Draft(name, role, {"metadata": meta, "spec": template.spec.dump()}, path, replicas)


def _ray_groups(context: Context, path: str, cluster: RayCluster) -> list[Draft]:
    head = _inline(HEAD, HEAD, f"{path}.headGroupSpec.template", cluster.head_group_spec.template)
    head.ray_start_params = dict(cluster.head_group_spec.ray_start_params)
    drafts = [head]
    for index, group in enumerate(cluster.worker_group_specs):
        where = f"{path}.workerGroupSpecs[{index}]"
        if group.group_name in (HEAD, SUBMITTER, "download"):
            context.refuse(f"{where}.groupName", f"{group.group_name} is taken; use another name.")
        draft = _inline(group.group_name, WORKERS, f"{where}.template", group.template, group.size)
        draft.ray_start_params = dict(group.ray_start_params)
        drafts.append(draft)
    spec = context.spec
    sizes = {"gpus": spec.gpus, "replicas": spec.replicas, "gpusPerReplica": spec.gpus_per_replica}
    given = [key for key, size in sizes.items() if size]
    resources = (*spec.resources.requests, *spec.resources.limits)
    wants_gpus = spec.shared_gpu or any(map(gpu_vendor, resources))
    if (given or wants_gpus) and not cluster.worker_group_specs:
        drafts.append(blank(DEFAULT_RAY_GROUP, WORKERS, "ray-worker"))
    if given and len(cluster.worker_group_specs) > 1:
        context.refuse(f"spec.{given[0]}", "With several worker groups, give each its own size.")
    return drafts
