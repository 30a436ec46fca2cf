"""What a kubelet checks before it starts a container: volumes, image and environment."""

import re
from base64 import b64decode
from dataclasses import dataclass

from controlplane.sandbox.faults import PodBehaviour
from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet.api import Api

_IMAGE = re.compile(r"([\w.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@\w+:[0-9a-f]+)?")
_UNPULLABLE = re.compile(r"does-?not-?exist|non-?existent|no-?such|^[^/]*\.invalid[:/]")
_MAP_FIELD = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")

PULL_FAILED = "ErrImagePull"


@dataclass
class Blocked(Exception):
    reason: str  # of the container's waiting state
    message: str
    event: str = "Failed"


def check_image(container: Object, behaviour: PodBehaviour) -> None:
    image = container["image"]
    if not _IMAGE.fullmatch(image):
        message = f'Failed to apply default image tag "{image}": invalid reference format'
        raise Blocked("InvalidImageName", message, "InspectFailed")
    if behaviour.bad_image or _UNPULLABLE.search(image):
        if container.get("imagePullPolicy") == "Never":
            message = f'Container image "{image}" is not present with pull policy of Never'
            raise Blocked("ErrImageNeverPull", message, "ErrImageNeverPull")
        raise Blocked(PULL_FAILED, f'Failed to pull image "{image}": {image}: not found')


async def check_volumes(api: Api, pod: Object) -> None:
    for volume in pod["spec"].get("volumes", []):
        projected = volume.get("projected", {}).get("sources", [])
        # The service account's volume is left out: looking it up would cost a call for each pod.
        for source in [] if volume["name"].startswith("kube-api-access") else [volume, *projected]:
            try:
                for kind in source.keys() & {"secret", "configMap"}:
                    await _read(api, pod, kind, source[kind])
            except Blocked as missing:
                message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : '
                raise Blocked(
                    "ContainerCreating", message + missing.message, "FailedMount"
                ) from None


async def resolve_env(api: Api, pod: Object, container: Object) -> dict[str, str]:
    env = {"HOSTNAME": pod["spec"].get("hostname") or pod["metadata"]["name"]}
    for source in container.get("envFrom", []):
        kind = "secret" if "secretRef" in source else "configMap"
        values = await _read(api, pod, kind, source[f"{kind}Ref"])
        env |= {source.get("prefix", "") + key: value for key, value in values.items()}
    for variable in container.get("env", []):
        if source := variable.get("valueFrom"):
            env[variable["name"]] = await _value_from(api, pod, source)
        else:
            env[variable["name"]] = expand(variable.get("value", ""), env)
    return env


def expand(text: str, env: dict[str, str]) -> str:
    """Apply Kubernetes' `$(NAME)` substitution, in which `$$` is a literal dollar sign."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[1] is None else env.get(found[1], found[0]),
        text,
    )


async def _value_from(api: Api, pod: Object, source: Object) -> str:
    if "fieldRef" in source:
        return _field(pod, source["fieldRef"]["fieldPath"])
    for kind, title in (("secret", "Secret"), ("configMap", "ConfigMap")):
        if reference := source.get(f"{kind}KeyRef"):
            values = await _read(api, pod, kind, reference)
            if reference["key"] not in values and not reference.get("optional"):
                where = f"{title} {pod['metadata']['namespace']}/{reference['name']}"
                message = f"couldn't find key {reference['key']} in {where}"
                raise Blocked("CreateContainerConfigError", message)
            return values.get(reference["key"], "")
    return ""


def _field(pod: Object, path: str) -> str:
    if found := _MAP_FIELD.fullmatch(path):
        return pod["metadata"].get(found[1], {}).get(found[2], "")
    section, _, name = path.partition(".")
    return str(pod.get(section, {}).get(name, ""))


async def _read(api: Api, pod: Object, kind: str, reference: Object) -> dict[str, str]:
    name = reference.get("name") or reference.get("secretName")
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{name}"
    found = await api.call("GET", path)
    if found is None and not reference.get("optional"):
        raise Blocked("CreateContainerConfigError", f'{kind.lower()} "{name}" not found')
    data = (found or {}).get("data", {})
    if kind == "secret":
        return {key: b64decode(value).decode(errors="replace") for key, value in data.items()}
    return data
