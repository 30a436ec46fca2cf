"""What the compiled queries save: the race's Cellwright with them, and then with the plain ORM.

    python -m benchmarks.queries --json

They rely on Django's internals, so the command fails if they no longer save a tenth of the time
from submit to bound for one GPU.
"""

from typing import Any

import click

from benchmarks.harness import usage
from benchmarks.harness.bindings import watching_bindings
from benchmarks.harness.cluster import running_cluster
from benchmarks.harness.installation import DATABASES, running_installation
from benchmarks.harness.report import Target, conclude, scratch_folder
from benchmarks.race import MOST, NODES, Cellwright, Course

SETTINGS = {"compiled": "controlplane.settings", "orm": "benchmarks.plain_orm"}


@click.command(help=__doc__)
@click.option("--database", type=click.Choice(DATABASES), default="postgresql", show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(database: str, as_json: bool) -> None:
    runs: dict[str, Any] = {}
    with (
        scratch_folder() as folder,
        running_cluster(folder / "cluster", NODES) as cluster,
        watching_bindings(cluster.plane) as bindings,
    ):
        kubeconfig = cluster.plane.kubeconfig
        for name, settings in SETTINGS.items():
            cluster.clear()
            with running_installation(folder / name, kubeconfig, database, settings) as running:
                runs[name] = Course(cluster, bindings, Cellwright(cluster, running)).run(rounds=2)
    ratios = {name: round(runs["compiled"][name] / runs["orm"][name], 2) for name in MOST}
    target = Target("one GPU, compiled against the ORM", ratios["oneGpuMs"], 0.9)
    conclude({"hardware": usage.hardware(), **runs, "ratios": ratios}, [target], as_json=as_json)


if __name__ == "__main__":
    main()
