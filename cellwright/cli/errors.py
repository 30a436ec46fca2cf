"""The commands' errors, each with its documented exit code."""

import json
from typing import IO, Any

import click

from cellwright.cli.output import JSON_WANTED, plain


class CliError(click.ClickException):
    def __init__(self, message: str, problem: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.problem = problem or {}
        context = click.get_current_context(silent=True)
        self._json_wanted = bool(context and context.meta.get(JSON_WANTED))

    def show(self, file: IO[Any] | None = None) -> None:
        for line in self.message.split("\n"):
            click.echo(plain(line), err=True)
        if self.problem and self._json_wanted:
            click.echo(json.dumps(self.problem, indent=2))


class Failed(CliError):
    """The workload or certification failed."""

    exit_code = 1


class BadInput(CliError):
    exit_code = 2


class Missing(BadInput):
    """There is no such object."""


class Refused(CliError):
    """There is no token, or the server does not accept it for this."""

    exit_code = 3


class Unreachable(CliError):
    """The server is down or busy; trying again may work."""

    exit_code = 3


class TimedOut(CliError):
    exit_code = 4


def describe_error(error: dict[str, Any]) -> str:
    """Format it as `file:line: path: message`, which editors can jump to."""
    place = ":".join(str(error[key]) for key in ("file", "line") if error.get(key))
    parts = [place if error.get("file") else "", error.get("path"), error["message"]]
    return ": ".join(str(part).replace("\n", " ") for part in parts if part)
