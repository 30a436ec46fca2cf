"""Find the programs that Cellwright starts: on PATH, else from conda-forge into a cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from controlplane.sandbox import conda
from controlplane.sandbox.errors import SandboxError


@dataclass(frozen=True, slots=True)
class Package:
    name: str
    version: str
    source: str  # where to get it without conda-forge

    @property
    def spec(self) -> str:
        return f"{self.name} {self.version}.*" if self.version else self.name

    @property
    def prefix(self) -> Path:
        return cache_dir() / "programs" / "-".join(filter(None, [self.name, self.version]))

    @property
    def installed(self) -> bool:
        return (self.prefix / conda.COMPLETE).exists()


_KUBERNETES = Package("kubernetes-server", "1.34", "https://kubernetes.io/releases/download/")
_NODE = Package("kubernetes-node", "1.34", "https://kubernetes.io/releases/download/")
_POSTGRESQL = Package("postgresql", "", "your system's postgresql package")

PACKAGES = {
    "etcd": Package("etcd", "3", "https://etcd.io, or your system's etcd-server package"),
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "kube-scheduler": _KUBERNETES,
    "redis-server": Package("redis-server", "", "your system's redis-server package"),
    # The rest serve tests and benchmarks only.
    "initdb": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "coredns": Package("coredns", "", "https://coredns.io"),
    "crun": Package("crun", "", "your system's crun package"),
    "docker-compose": Package("docker-compose", "", "https://docs.docker.com/compose/install/"),
    "helm": Package("kubernetes-helm", "", "https://helm.sh/docs/intro/install/"),
    "kube-proxy": _NODE,
    "kubelet": _NODE,
    "kubectl": Package("kubernetes-client", "1.34", "https://kubernetes.io/releases/download/"),
    "prometheus": Package("prometheus", "", "https://prometheus.io/download/"),
    "rclone": Package("rclone", "", "https://rclone.org/downloads/"),
    "sshd": Package("openssh", "", "your system's openssh-server package"),
}


class MissingProgram(SandboxError):
    pass


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cellwright"


def find(name: str) -> Path:
    """The path of one program, downloaded first if need be."""
    return find_all(name)[name]


def find_all(*names: str) -> dict[str, Path]:
    """The paths of several programs. One call reads the package index once for all of them."""
    if missing := [name for name in names if _locate(name) is None]:
        _download(missing)
    paths = {name: _locate(name) for name in names}
    if missing := [name for name, path in paths.items() if path is None]:
        raise MissingProgram(_how_to_supply(missing, "the download failed"))
    return {name: path for name, path in paths.items() if path}


def _locate(name: str) -> Path | None:
    if on_path := shutil.which(name):
        return Path(on_path).absolute()
    package = PACKAGES[name]
    cached = package.prefix / "bin" / name
    return cached if package.installed and cached.exists() else None


def _download(names: list[str]) -> None:
    channel = os.environ.get("CELLWRIGHT_CONDA_CHANNEL") or "conda-forge"
    try:
        with _download_lock():
            # Whoever held the lock may have fetched some of them.
            packages = dict.fromkeys(PACKAGES[name] for name in names if _locate(name) is None)
            if not packages:
                return
            targets = [part for each in packages for part in (str(each.prefix), each.spec)]
            script = [sys.executable, "-P", conda.__file__, channel, str(cache_dir() / "conda")]
            # To stderr: stdout may be a benchmark's JSON.
            subprocess.run([*script, *targets], stdout=2, check=False)
    except OSError as error:
        raise MissingProgram(_how_to_supply(names, f"the cache is unusable ({error})")) from error


@contextmanager
def _download_lock() -> Iterator[None]:
    cache_dir().mkdir(parents=True, exist_ok=True)
    with (cache_dir() / "download.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another process to finish downloading", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _how_to_supply(names: list[str], cause: str) -> str:
    return "\n".join(
        [
            f"Cannot find {', '.join(names)} on PATH, and {cause}. Put these on PATH:",
            *(f"  {name}: from {PACKAGES[name].source}" for name in names),
            "Or set CELLWRIGHT_CONDA_CHANNEL to the URL of a conda-forge mirror.",
        ]
    )


if __name__ == "__main__":
    try:
        print(*find_all(*sys.argv[1:]).values(), sep="\n")
    except MissingProgram as error:
        sys.exit(str(error))
