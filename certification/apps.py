from functools import partial
from importlib import import_module

from django.apps import AppConfig


class CertificationConfig(AppConfig):
    name = "certification"

    def ready(self) -> None:
        from certification import definitions, services
        from certification.spec.certification import NVIDIA_API_VERSIONS
        from controlplane.foundation.kinds import Kind, Stage, register
        from controlplane.foundation.schema import API_VERSION

        import_module("certification.receivers")
        register(Kind("CertificationCategory", definitions.apply_category, Stage.DEFINITIONS))
        register(Kind("CertificationPolicy", definitions.apply_policy, Stage.WORK))
        for version in (API_VERSION, *NVIDIA_API_VERSIONS):
            register(Kind("LogProfile", definitions.apply_log_profile, Stage.DEFINITIONS, version))
            for kind in services.Kind.values:
                register(Kind(kind, partial(services.submit, kind=kind), Stage.WORK, version))
