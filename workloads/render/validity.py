"""Checks a completed pod template for what Kubernetes would reject."""

import re
from collections.abc import Iterator

from controlplane.foundation.schema import Json
from workloads.render.context import Context
from workloads.render.drafts import Draft
from workloads.spec.fields import Issue

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
DEFAULT_GRACE = 30  # seconds


def check_template(context: Context, draft: Draft) -> None:
    for path, message in _app_armor(context, draft):
        context.refuse(path, message)
    for path, container in draft.containers_with_paths():
        for field, message in _container(draft, container):
            context.refuse(f"{path}.{field}", message)


def _app_armor(context: Context, draft: Draft) -> Iterator[Issue]:
    names = {container["name"] for container in draft.containers}
    for key, value in draft.template["metadata"]["annotations"].items():
        if not key.startswith(APP_ARMOR):
            continue
        path = f"metadata.annotations.{key}"
        if key not in context.manifest.metadata.annotations:
            path = f"{draft.path}.{path}"
        if (name := key.removeprefix(APP_ARMOR)) not in names:
            yield path, f"The pod has no container {name}."
        elif not re.fullmatch(r"|runtime/default|unconfined|localhost/\S+", value):
            yield path, "Must be runtime/default, unconfined or localhost/<profile>."


def _container(draft: Draft, container: Json) -> Iterator[Issue]:
    grace = draft.pod.get("terminationGracePeriodSeconds", DEFAULT_GRACE)
    for key, hook in container.get("lifecycle", {}).items():
        if hook.get("sleep", {}).get("seconds", 0) > grace:
            yield f"lifecycle.{key}.sleep.seconds", f"Must fit the termination grace, {grace}s."
    for index, port in enumerate(container.get("ports", [])):
        number = port["containerPort"]
        if draft.pod.get("hostNetwork") and port.get("hostPort", number) != number:
            yield f"ports[{index}].hostPort", "Must equal containerPort on the host's network."
    resources = container.get("resources", {})
    names = {*resources.get("requests", ()), *resources.get("limits", ())}
    gets_defaults = container is draft.main
    has_pages = any(name.startswith("hugepages-") for name in names)
    if has_pages and not gets_defaults and not names & {"cpu", "memory"}:
        yield "resources", "Huge pages need cpu or memory beside them."
