"""Other people's files stay as they are, and a workload's own volumes are writable."""

import os

import pytest

from tests.real.harness.images import NO_SHELL
from tests.real.jobs import output_of

DATASET = [{"claimName": "dataset", "mountPath": "/dataset"}]
OWN = {"data": {"storageSize": "1Gi"}}


@pytest.fixture
def dataset(disks):
    folder = disks.claim("dataset")
    (folder / "rows").write_text("rows\n")
    for path, mode in ((folder, 0o755), (folder / "rows", 0o644)):
        os.chown(path, 2000, 2000)
        path.chmod(mode)
    return folder


def owners(folder):
    stats = (path.stat() for path in (folder, folder / "rows"))
    return [(each.st_uid, each.st_gid, each.st_mode & 0o7777) for each in stats]


UNCHANGED = [(2000, 2000, 0o755), (2000, 2000, 0o644)]


def test_reading_a_dataset_changes_nothing(cellwright, dataset):
    assert output_of(cellwright.api, "cat /dataset/rows", mounts=DATASET) == "rows\n"
    assert owners(dataset) == UNCHANGED


def test_a_queues_mount_is_not_changed_either(cellwright, dataset):
    cellwright.api.add_queue("lab", namespaces=["default"], defaults={"mounts": DATASET})
    assert output_of(cellwright.api, "cat /dataset/rows", queue="lab") == "rows\n"
    assert owners(dataset) == UNCHANGED


def test_a_workload_can_ask_for_fs_group(cellwright, dataset):
    output_of(cellwright.api, "touch /dataset/new", mounts=DATASET, fsGroup=3000)
    assert (dataset / "new").stat().st_gid == (dataset / "rows").stat().st_gid == 3000


def test_one_pods_volume_is_writable_on_block_storage(cellwright, disks):
    disks.storage_class(access_modes=["ReadWriteOnce"], size=1)
    output_of(cellwright.api, "echo model >/workload/model", storage=OWN)
    assert (disks.folder_of("probe-data") / "model").read_text() == "model\n"


def test_its_own_volume_is_writable_beside_a_dataset(cellwright, disks, dataset):
    disks.storage_class()
    output_of(cellwright.api, "cp /dataset/rows /workload/copy", storage=OWN, mounts=DATASET)
    assert (disks.folder_of("probe-data") / "copy").read_text() == "rows\n"
    assert owners(dataset) == UNCHANGED


def test_that_needs_no_program_of_the_image(cellwright, disks, dataset):
    disks.storage_class()
    output_of(cellwright.api, None, image=NO_SHELL, storage=OWN, mounts=DATASET)
    made = disks.folder_of("probe-data").stat()
    assert made.st_gid == 1000 and made.st_mode & 0o020
