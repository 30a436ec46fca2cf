"""`cellwright apply`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from cellwright.cli.changes import changes
from cellwright.cli.client import Client, Json, connect
from cellwright.cli.errors import BadInput, CliError, describe_error
from cellwright.cli.output import output_option, plain, print_json, say, to_yaml
from cellwright.cli.waiting import ROUTES, Watch, exit_by_result, timeout_option, title
from cellwright.common.limits import MAX_BYTES, TOO_LARGE

_SUFFIXES = (".yaml", ".yml", ".json")


@click.command()
@click.option(
    "-f",
    "--file",
    "sources",
    multiple=True,
    required=True,
    type=click.Path(allow_dash=True, path_type=Path),
    help="A file, a folder of .yaml, .yml and .json files, or - for standard input. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Store nothing; show changes and Kubernetes objects.")
@click.option(
    "--wait", is_flag=True, help="Wait until jobs end and services run; exit 1 if any fails."
)
@timeout_option
@output_option()
def apply(
    sources: Sequence[Path], dry_run: bool, wait: bool, timeout: float | None, output: str
) -> None:
    """Create or update the objects in YAML or JSON files, all or nothing."""
    if timeout is not None and not wait:
        raise click.UsageError("--timeout needs --wait.")
    files = read_sources(sources)
    client = connect()
    items = send(client, files, dry_run=dry_run)
    report(client, items, dry_run=dry_run, output=output)
    runs = [item for item in items if wait and not dry_run and item["object"]["kind"] in ROUTES]
    try:
        settled = Watch(client, timeout).until([item["object"] for item in runs])
        for item, obj in zip(runs, settled, strict=True):
            item["object"] = obj
    finally:
        if output == "json":  # also after a time-out, so that a script learns the uids
            print_json({"items": items})
    exit_by_result(settled)


def read_sources(sources: Sequence[Path]) -> list[tuple[str, bytes]]:
    files = []
    try:
        for path in dict.fromkeys(_expand(sources)):
            if path == Path("-"):
                files.append(("<stdin>", sys.stdin.buffer.read(MAX_BYTES + 1)))
            else:
                with path.open("rb") as file:
                    files.append((str(path), file.read(MAX_BYTES + 1)))
            if sum(len(content) for _, content in files) > MAX_BYTES:
                raise BadInput(f"{files[-1][0]}: {TOO_LARGE}")
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}.") from None
    return files


def _expand(sources: Sequence[Path]) -> Iterator[Path]:
    for source in sources:
        if not source.is_dir():
            yield source
            continue
        found = [
            path
            for path in sorted(source.iterdir())
            if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith(".")
        ]
        if not found:
            raise BadInput(f"{source}: There is no .yaml, .yml or .json file in this folder.")
        yield from found


def send(client: Client, files: Sequence[tuple[str, bytes]], *, dry_run: bool) -> list[Json]:
    """Upload the files. They are numbered, since Django strips folders from their names."""
    names = {str(number): name for number, (name, _) in enumerate(files)}
    uploads = [("file", (str(number), content)) for number, (_, content) in enumerate(files)]
    try:
        reply = client.request("POST", "apply/", {"dryRun": dry_run or None}, files=uploads)
    except CliError as error:
        errors = error.problem.get("errors")
        if not errors:
            raise
        for each in errors:
            each["file"] = names.get(each.get("file"))
        raise type(error)("\n".join(map(describe_error, errors)), error.problem) from None
    items: list[Json] = reply["items"]
    return items


def report(client: Client, items: Sequence[Json], *, dry_run: bool, output: str) -> None:
    """Print each item's warnings and, in table output, its result."""
    for item in items:
        line = f"{title(item['object'])} {item['result']}"
        if output == "table" and dry_run:
            _print_dry_run(client, line, item)
        elif output == "table":
            click.echo(plain(line))
        for warning in item["warnings"]:
            say(f"Warning: {title(item['object'])}: {warning}")


def _print_dry_run(client: Client, line: str, item: Json) -> None:
    """Print the result and the diff as comments, so that the whole output is valid YAML."""
    diff = changes(client, item["object"]) if item["result"] == "updated" else ()
    for comment in (f"{line} (dry run)", *diff):
        click.echo(plain(f"# {comment}"))
    for rendered in item["rendered"]:
        click.echo(f"---\n{to_yaml(rendered)}", nl=False)
