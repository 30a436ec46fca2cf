"""Install conda packages, each into a folder of its own: `conda.py CHANNEL CACHE [DIR SPEC]...`.

This runs as a script, so that the solver's memory and event loop stay out of the caller.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

COMPLETE = ".complete"


async def install(channel: str, cache: Path, specs: dict[Path, str]) -> None:
    import rattler

    interactive = sys.stderr.isatty()
    print(f"Reading the package index of {channel}", flush=True)
    gateway = rattler.Gateway(cache_dir=cache / "index", show_progress=interactive)
    for prefix, spec in specs.items():
        records = await rattler.solve(
            [channel], [spec], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        print(f"Downloading {spec} ({megabytes:.0f} MB) into {prefix}", flush=True)
        shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
        await rattler.install(
            records, prefix, cache_dir=cache / "packages", show_progress=interactive
        )
        (prefix / COMPLETE).touch()


def main(channel: str, cache: str, *targets: str) -> int:
    specs = dict(zip(map(Path, targets[::2]), targets[1::2], strict=True))
    try:
        asyncio.run(install(channel, Path(cache), specs))
    except Exception as error:  # rattler's errors share no base class
        print(f"{type(error).__name__}: {error}", flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's native threads can crash an interpreter that shuts down in the ordinary way.
    os._exit(main(*sys.argv[1:]))
