"""A workload as it was submitted, whatever kind of document it came in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from controlplane.foundation.errors import FieldError, Invalid
from controlplane.foundation.schema import Json, Metadata
from scheduling.engine import DEFAULT_QUEUE
from workloads.spec.workload import WorkloadSpec


@dataclass(frozen=True, slots=True)
class Origin:
    """Maps a converted Workload back to the document that the user wrote, for error paths."""

    kind: str = "Workload"
    paths: Mapping[str, str] = field(default_factory=dict)  # Workload path prefix -> original
    default_queue: str | None = None  # the source system's default queue

    def locate(self, path: str) -> str:
        for ours in sorted(self.paths, key=len, reverse=True):
            rest = path.removeprefix(ours)
            if path.startswith(ours) and rest[:1] in ("", ".", "["):
                return (self.paths[ours] + rest).lstrip(".")
        return path

    def invalid(self, errors: Iterable[FieldError]) -> Invalid:
        located = (replace(error, path=self.locate(error.path)) for error in errors)
        return Invalid(dict.fromkeys(located))


@dataclass(frozen=True, slots=True)
class Converted:
    """A Workload document that has not been validated yet."""

    document: Json
    origin: Origin
    warnings: list[str] = field(default_factory=list)
    errors: list[FieldError] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Manifest:
    metadata: Metadata
    spec: WorkloadSpec
    origin: Origin = field(default_factory=Origin)

    def invalid(self, path: str, message: str) -> Invalid:
        """Build an error for a Workload path, such as spec.queue, at the path the user wrote."""
        return self.origin.invalid([FieldError(path, message)])

    def queue_choices(self, configured_default: str = DEFAULT_QUEUE) -> list[str]:
        """The candidate queue names, in order. The workload goes to the first that exists."""
        if self.spec.queue:
            return [self.spec.queue]
        configured = configured_default if configured_default != DEFAULT_QUEUE else None
        return [name for name in (configured, self.origin.default_queue, DEFAULT_QUEUE) if name]

    def with_spec(self, **changes: object) -> "Manifest":
        return replace(self, spec=self.spec.model_copy(update=changes))
