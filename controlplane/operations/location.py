"""Points this process at an installation: a data folder's, or the one in the environment."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import django

from controlplane.environment import env
from controlplane.up.data_dir import DataDir
from controlplane.up.options import UpError


@dataclass(frozen=True, slots=True)
class Location:
    folder: DataDir | None  # None: configured by environment variables alone

    @property
    def sqlite_file(self) -> Path | None:
        database = env.db_url("DATABASE_URL")
        return Path(database["NAME"]).resolve() if "sqlite" in database["ENGINE"] else None

    def note_move_to_postgresql(self) -> None:
        """Record the move, so that `up` without --database-url fails instead of using old data."""
        if self.folder:
            state = self.folder.load()
            state.postgresql = True
            self.folder.save(state)


def locate(data_dir: Path | None, database_url: str | None, default_dir: Path) -> Location:
    """Set the environment for an installation, before Django starts. Flags override variables."""
    if database_url:
        _set("CELLWRIGHT_DATABASE_URL", database_url)
    if data_dir is None and _is_set("CELLWRIGHT_REDIS_URL"):
        if not _is_set("CELLWRIGHT_DATABASE_URL"):
            raise UpError("Set CELLWRIGHT_DATABASE_URL, or give --data-dir.")
        return Location(None)
    folder = DataDir(data_dir or default_dir)
    in_postgresql = folder.load().postgresql
    from_variable = _is_set("CELLWRIGHT_DATABASE_URL") and (in_postgresql or data_dir is None)
    if database_url or from_variable:
        is_its_own = data_dir is not None or in_postgresql
        if is_its_own:
            _load_variables(folder)
        return Location(folder if is_its_own else None)
    if in_postgresql:
        raise UpError(f"{folder.path} keeps its data in PostgreSQL. Give its --database-url.")
    _set("CELLWRIGHT_DATABASE_URL", folder.database_url)
    _load_variables(folder)
    return Location(folder)


def start_django() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    os.environ.setdefault("CELLWRIGHT_LOG_LEVEL", "WARNING")
    django.setup()


def _load_variables(folder: DataDir) -> None:
    with suppress(OSError, ValueError):  # `up` has not run there yet
        for name, value in json.loads(folder.variables.read_bytes()).items():
            _set(name, value)


def _is_set(name: str) -> bool:
    return bool(os.environ.get(name) or os.environ.get(f"{name}_FILE"))


def _set(name: str, value: str) -> None:
    os.environ[name] = value
    os.environ.pop(f"{name}_FILE", None)
