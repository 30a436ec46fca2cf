"""The `cellwright` command. Each subcommand is imported only when it is used."""

from importlib import import_module

import click

# name: "module:attribute"
_COMMANDS: dict[str, str] = {
    "apply": "cellwright.cli.apply:apply",
    "backup": "controlplane.cli.operate:backup",
    "cancel": "cellwright.cli.manage:cancel",
    "certify": "cellwright.cli.certify:certify",
    "delete": "cellwright.cli.manage:delete",
    "describe": "cellwright.cli.show:describe",
    "detach": "controlplane.cli.detach:detach",
    "doctor": "controlplane.cli.operate:doctor",
    "exec": "cellwright.cli.kubectl:exec_",
    "get": "cellwright.cli.show:get",
    "logs": "cellwright.cli.logs:logs",
    "measure": "controlplane.cli.measure:measure",
    "notify": "cellwright.cli.notify:notify",
    "migrate": "controlplane.cli.serve:migrate",
    "port-forward": "cellwright.cli.kubectl:port_forward",
    "probe": "controlplane.cli.serve:probe",
    "quarantine": "cellwright.cli.manage:quarantine",
    "release": "cellwright.cli.manage:release",
    "restore": "controlplane.cli.operate:restore",
    "run": "cellwright.cli.run:run",
    "serve": "controlplane.cli.serve:serve",
    "simulate": "controlplane.cli.simulate:simulate",
    "status": "cellwright.cli.show:status",
    "top": "cellwright.cli.top:top",
    "wait": "cellwright.cli.manage:wait",
    "up": "controlplane.cli.up:up",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, attribute = _COMMANDS[cmd_name].split(":")
        try:
            command: click.Command = getattr(import_module(module), attribute)
        except ModuleNotFoundError as error:
            return _unavailable(cmd_name, error)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which means that a workload failed
            ctx.exit(130)


def _unavailable(name: str, error: ModuleNotFoundError) -> click.Command:
    """Stands in for a server's command, so that `--help` can still list the others."""

    def refuse(arguments: tuple[str, ...]) -> None:
        cause = "Is Cellwright's server installed, and not hidden by a package on PYTHONPATH?"
        raise click.ClickException(f"`{name}` cannot be loaded: {error}. {cause}")

    return click.Command(
        name,
        callback=refuse,
        params=[click.Argument(["arguments"], nargs=-1)],
        help="Not available: it needs the server's code.",
        context_settings={"ignore_unknown_options": True},
    )


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cellwright")
def main() -> None:
    """Share a Kubernetes GPU cluster between teams."""
