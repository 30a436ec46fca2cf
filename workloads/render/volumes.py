"""The volumes that are made for a workload, and all that its containers mount."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from controlplane.foundation.schema import Json
from workloads.render import commands
from workloads.render.context import Context
from workloads.render.drafts import Draft
from workloads.render.edits import add_claim, extend
from workloads.render.plan import SUBMITTER, WORKERS, Volume
from workloads.spec import Framework
from workloads.spec.storage import SecretVolume

SHM = "/dev/shm"
ONE_NODE = "ReadWriteOnce"
# Paths and volume names that only Cellwright's own volumes use.
OWN_PATH = "/run/cellwright"
OWN_NAME = "cellwright-"


@dataclass(frozen=True, slots=True)
class _Attachment:
    path: str  # in the manifest; empty for a default, which the user's own mounts override
    mount: Json
    # Empty for a volume of ours, whose claim is named when it is rendered.
    source: Json = field(default_factory=dict)


def data_path(context: Context) -> str:
    data = context.storage.data
    return (data and data.mount_path) or context.facts.settings.storage.default_data_mount_path


def hugging_face_path(context: Context) -> str:
    cache = context.storage.hugging_face
    return (cache and cache.mount_path) or context.facts.settings.storage.default_hf_mount_path


def plan_volumes(context: Context, pods: int) -> tuple[Volume, ...]:
    storage = context.storage
    # A blank class would turn the cluster's default class off.
    class_name = storage.storage_class_name or context.facts.settings.storage.default_storage_class
    # Block storage, which is the default on the clouds, refuses ReadWriteMany.
    shared = {"accessModes": [storage.access_mode or (ONE_NODE if pods < 2 else "ReadWriteMany")]}
    named = {"storageClassName": class_name} if class_name else {}
    return tuple(
        Volume(
            suffix, {**shared, **named, "resources": {"requests": {"storage": each.storage_size}}}
        )
        for suffix, each in (("data", storage.data), ("hf", storage.hugging_face))
        if each
    )


def check_access_mode(context: Context, pods: int) -> None:
    storage, path = context.storage, "spec.storage.accessMode"
    if pods < 2 or not context.makes_volumes:
        return
    if storage.access_mode == "ReadWriteOncePod":
        context.refuse(path, f"{pods} pods share the volume; use ReadWriteMany.")
    elif storage.access_mode == ONE_NODE:
        context.warn(path, f"is ReadWriteOnce, so all {pods} pods must share a node.")


def add_mounts(context: Context, draft: Draft) -> None:
    _check_own_names(context, draft)
    attachments = []
    if draft.role != SUBMITTER:
        attachments += [*_storage(context), *_claims(context)]
    _attach(context, draft, [*attachments, *_secrets(context), *_shared_memory(context, draft)])
    _check_mounted_volumes_exist(context, draft, {each.mount["name"] for each in attachments})


def add_download_mounts(context: Context, draft: Draft) -> None:
    _attach(context, draft, [*_storage(context), *_secrets(context)])


def _attach(context: Context, draft: Draft, attachments: list[_Attachment]) -> None:
    names = {volume["name"] for volume in draft.pod.get("volumes", [])}
    for each in sorted(attachments, key=lambda each: not each.path):
        name, mount_path = each.mount["name"], each.mount["mountPath"]
        free = [container for container in draft.containers if not mounts(container, mount_path)]
        # A default is skipped per container, so a sidecar's mount does not affect the others.
        is_taken = len(free) < len(draft.containers) if each.path else draft.main not in free
        if is_taken or name in names or mount_path.startswith(OWN_PATH):
            if each.path:
                clash = f"A volume named {name}" if name in names else f"A mount at {mount_path}"
                context.refuse(each.path, f"{clash} is there already.")
            continue
        names.add(name)
        for container in free:
            extend(container, "volumeMounts", [dict(each.mount)])
        if claim := each.source.get("persistentVolumeClaim"):
            add_claim(draft.pod, name, claim)
        elif each.source:
            extend(draft.pod, "volumes", [{"name": name, **each.source}])
    if context.storage.hugging_face and draft.role != SUBMITTER:
        for container in draft.containers:
            home = commands.literal(hugging_face_path(context), container)
            commands.default_env(container, {"HF_HOME": home})


def mounts(container: Json, path: str) -> bool:
    return any(mount["mountPath"] == path for mount in container.get("volumeMounts", []))


def _storage(context: Context) -> Iterator[_Attachment]:
    if context.storage.data:
        mount = {"name": "data-storage", "mountPath": data_path(context)}
        yield _Attachment("spec.storage.data.mountPath", mount)
    if context.storage.hugging_face:
        mount = {"name": "hf-storage", "mountPath": hugging_face_path(context)}
        yield _Attachment("spec.storage.huggingFace.mountPath", mount)


def _claims(context: Context) -> Iterator[_Attachment]:
    own = [(f"spec.mounts[{at}].mountPath", m.dump()) for at, m in enumerate(context.spec.mounts)]
    defaults = [("", mount.dump()) for mount in context.queue.defaults.mounts]
    for index, (path, mount) in enumerate([*own, *defaults]):
        source = {"persistentVolumeClaim": {"claimName": mount.pop("claimName")}}
        mount["mountPath"] = posixpath.normpath(mount["mountPath"])
        yield _Attachment(path, {"name": f"{OWN_NAME}mount-{index}", **mount}, source)


def _secrets(context: Context) -> Iterator[_Attachment]:
    for index, volume in enumerate(context.spec.secret_volumes):
        secret: Json = {"secretName": volume.secret_name}
        mount = {"name": volume.name or f"{OWN_NAME}secret-{index}", "mountPath": volume.mount_path}
        if volume.key:
            secret["items"] = [{"key": volume.key, "path": volume.sub_path or volume.key}]
        if volume.sub_path:
            mount["subPath"] = volume.sub_path
        path = f"spec.secretVolumes[{index}]"
        yield _Attachment(path, {**mount, "readOnly": True}, {"secret": secret})


def secret_key_at(volume: SecretVolume, file: str) -> str | None:
    """The key of the volume's Secret that containers see as this file."""
    if volume.sub_path:
        return (volume.key or volume.sub_path) if file == volume.mount_path else None
    folder, name = posixpath.split(file)
    return name if folder == volume.mount_path and volume.key in (None, name) else None


def _shared_memory(context: Context, draft: Draft) -> Iterator[_Attachment]:
    spec = context.spec
    size = spec.shm_size or context.queue.defaults.shm_size
    # NCCL needs far more than a container's 64 MiB, so a framework gets it in an inline spec too.
    distributed = spec.framework in (Framework.TORCH, Framework.MPI)
    if draft.role == SUBMITTER or (draft.path and not size and not distributed):
        return
    if spec.shm_size and mounts(draft.main, SHM):
        context.warn("spec.shmSize", f"is not used where the container mounts its own {SHM}.")
    if not size and not distributed:
        size = "200Gi" if spec.framework is Framework.RAY and draft.role == WORKERS else "1Gi"
    # With no limit of its own, it is bounded by the pod's memory.
    source = {"emptyDir": {"medium": "Memory", **({"sizeLimit": size} if size else {})}}
    yield _Attachment("", {"name": "dshm", "mountPath": SHM}, source)


def _check_own_names(context: Context, draft: Draft) -> None:
    names = {
        f"{draft.path}.spec.volumes[{index}].name": volume["name"]
        for index, volume in enumerate(draft.pod.get("volumes", []))
    }
    for index, secret in enumerate(context.spec.secret_volumes):
        names[f"spec.secretVolumes[{index}].name"] = secret.name or ""
    for path, name in names.items():
        if name.startswith(OWN_NAME):
            context.refuse(path, f"Only Cellwright's own volumes start with {OWN_NAME}.")


def _check_mounted_volumes_exist(context: Context, draft: Draft, ours: set[str]) -> None:
    names = ours | {volume["name"] for volume in draft.pod.get("volumes", [])}
    for where, container in draft.containers_with_paths():
        for index, mount in enumerate(container.get("volumeMounts", [])):
            path = f"{where}.volumeMounts[{index}]"
            if mount["name"] not in names:
                context.refuse(f"{path}.name", f"The pod has no volume {mount['name']}.")
            elif mount["mountPath"].startswith(OWN_PATH):
                context.refuse(f"{path}.mountPath", f"{OWN_PATH} is Cellwright's own.")
