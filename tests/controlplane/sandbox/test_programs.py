"""Downloads, from a conda channel in a folder."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from controlplane.sandbox import programs

SCRIPT = b"#!/bin/sh\necho etcd\n"


@pytest.fixture
def channel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CELLWRIGHT_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    return tmp_path / "channel"


def publish_etcd(channel):
    record = {"name": "etcd", "version": "3.5", "build": "0", "build_number": 0, "depends": []}
    record |= {"subdir": "noarch", "noarch": "generic"}
    files = {"bin/etcd": SCRIPT, "info/files": b"bin/etcd\n"}
    files["info/index.json"] = json.dumps(record).encode()
    package = channel / "noarch" / "etcd-3.5-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    record["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    index = {"info": {"subdir": "noarch"}, "packages": {package.name: record}}
    (package.parent / "repodata.json").write_text(json.dumps(index))


def test_a_program_on_path_is_used_as_it_is(channel, tmp_path):
    own = tmp_path / "bin" / "etcd"
    own.parent.mkdir()
    own.touch(0o755)
    assert programs.find("etcd") == own
    assert not programs.cache_dir().exists()


def test_callers_at_the_same_time_share_one_download(channel):
    publish_etcd(channel)
    command = [sys.executable, "-m", "controlplane.sandbox.programs", "etcd"]
    callers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    paths, progress = zip(*(caller.communicate() for caller in callers), strict=True)
    assert "".join(progress).count("Downloading etcd") == 1
    assert set(paths) == {f"{programs.find('etcd')}\n"}
    assert programs.find("etcd").read_bytes() == SCRIPT


def test_a_failed_download_names_the_program_and_how_to_supply_it(channel):
    with pytest.raises(programs.MissingProgram) as failure:
        programs.find_all("etcd", "redis-server")
    assert "Cannot find etcd, redis-server on PATH, and the download failed" in str(failure.value)
    assert "redis-server: from your system's redis-server package" in str(failure.value)
