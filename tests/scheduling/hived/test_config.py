import copy

import pytest
import yaml

from controlplane.accounts.models import AuditEntry, User
from controlplane.cluster.models import Event
from controlplane.foundation.errors import Invalid
from scheduling.hived.configuration.config import Configuration
from scheduling.hived.configuration.current import current_config
from scheduling.hived.configuration.watched_file import WatchedFile
from scheduling.hived.models import HivedConfig
from scheduling.models import Queue
from scheduling.queues import patch_queue
from tests.scheduling.hived.support import NODE, PAIR, config, every_cell

TYPES, CELLS = "physicalCluster.cellTypes", "physicalCluster.physicalCells"
GOOD = config(["n0", "n1"], ["n2", "n3"], pins=["n0"], A={NODE: 1}, B={"RACK": 1}, C="pin-n0")


def changed(path, value):
    document = target = copy.deepcopy(GOOD)
    *steps, last = path.replace("[", ".").replace("]", "").split(".")
    for step in steps:
        target = target[int(step) if step.isdecimal() else step]
    target[int(last) if last.isdecimal() else last] = value
    return document


def leaves(*indices):
    pairs = (indices[:2], indices[2:])
    return [{"cellChildren": [{"cellAddress": index} for index in pair]} for pair in pairs]


N1 = f"{CELLS}[0].cellChildren[1]"
LAST_GPU = ".cellChildren[1].cellAddress"
REFUSED = {
    "a misplaced key": ("physicalCluster.virtualClusters", {}, "", "Unknown key"),
    "a misspelt key": (f"{N1}.cellAdress", "x", "", "Did you mean 'cellAddress'"),
    "too few children": (f"{CELLS}[1].cellChildren", [{}], "", "has 2 children, and 1 are"),
    "no children": (f"{TYPES}.RACK.childCellNumber", 0, "", "at least 1"),
    "a type cycle": (f"{TYPES}.PAIR.childCellType", "RACK", "", "PAIR > RACK > NODE > PAIR"),
    "an unknown type": (f"{CELLS}[1].cellType", "RACKS", "", "Did you mean 'RACK'"),
    "a root in a node": (f"{CELLS}[1].cellType", "PAIR", "", "smaller than a node"),
    "another child type": (f"{N1}.cellType", "PAIR", "", "Must be NODE"),
    "a node twice": (f"{N1}.cellAddress", "n0", "", "node n0 is listed twice"),
    "not a node's name": (f"{N1}.cellAddress", "Node/1", "", "Kubernetes node"),
    "a device twice": (f"{N1}.cellChildren", leaves(0, 1, 2, 0), f"[1]{LAST_GPU}", "GPU 0 of n1"),
    "a named device": (f"{N1}.cellChildren", leaves(0, 1, 2, "x"), f"[1]{LAST_GPU}", "index"),
    "a pin on two cells": (f"{N1}.pinnedCellId", "pin-n0", "", "listed twice"),
    "an unknown pin": ("virtualClusters.C.pinnedCells[0].pinnedCellId", "pin-n9", "", "pin-n0"),
    "a pin given twice": (
        "virtualClusters.D",
        GOOD["virtualClusters"]["C"],
        ".pinnedCells[0].pinnedCellId",
        "first at virtualClusters.C",
    ),
    "an absent chain": ("virtualClusters.A.virtualCells[0].cellType", "NODE", "", "not a path"),
    "too many nodes": ("virtualClusters.A.virtualCells[0].cellNumber", 2, "", "has 1 left"),
    "a rack with a pin in it": ("virtualClusters.B.virtualCells[0].cellNumber", 2, "", "1 left"),
    "two names for a queue": ("virtualClusters.a", {}, "", "both be the queue a"),
}


@pytest.mark.parametrize(("path", "value", "below", "words"), REFUSED.values(), ids=REFUSED)
def test_a_fault_is_refused_with_its_path(path, value, below, words):
    with pytest.raises(Invalid) as refusal:
        Configuration(changed(path, value))
    assert words in {error.path: error.message for error in refusal.value.errors}[path + below]


def test_a_few_lines_cannot_describe_more_cells_than_memory_holds():
    with pytest.raises(Invalid, match="more than 500,000 GPUs"):
        Configuration(changed(f"{TYPES}.RACK.childCellNumber", 10**12))


def test_addresses_are_inferred_and_written_ones_do_not_change_the_counting():
    document = changed(f"{N1}.cellChildren", [{"cellAddress": "left"}, None])
    document["physicalCluster"]["physicalCells"] += [
        {"cellType": "RACK", "cellAddress": "r", "cellChildren": [{}, {"cellAddress": 7}]}
    ]
    physical = Configuration(document).physical
    assert [physical.leaves["n1", index].address for index in (1, 3)] == [
        "0/n1/left/1",
        "0/n1/1/3",
    ]
    assert [cell.address for cell in physical.roots[2].children] == ["r/4", "r/7"]
    assert "taken to be named 4" in physical.warnings[0]


def test_a_file_with_no_kind_is_applied_and_its_reply_can_be_applied_again(api):
    text = yaml.safe_dump({**GOOD, "kubeApiServerAddress": "http://user:secret@cluster.invalid"})
    items = api.post("apply/", text.encode("utf-16")).json()["items"]
    assert [(i["object"]["kind"], i["object"]["metadata"]["name"]) for i in items] == [
        ("HivedConfig", "cluster"),
        *(("Queue", name) for name in "abc"),
    ]
    assert items[0]["warnings"][0].startswith("kubeApiServerAddress is not used")
    assert "secret" not in str([items, *HivedConfig.objects.values(), *AuditEntry.objects.values()])
    again = api.post("apply/", {"items": [item["object"] for item in items]}).json()["items"]
    assert {item["result"] for item in again} == {"unchanged"}


def test_a_refused_file_names_its_line_and_the_running_configuration_stays(hived, api, member):
    hived.configure(GOOD)
    before = hived.inspect("clusterstatus")
    text = yaml.safe_dump(changed("virtualClusters.A.virtualCells[0].cellNumber", 9))
    [error] = api.post("apply/", text).json()["errors"]
    assert "cellNumber: 9" in text.splitlines()[error["line"] - 1]
    assert member.post("apply/", config()).status_code == 403
    assert api.post("apply/", config(), dryRun="true").status_code == 200
    assert hived.inspect("clusterstatus") == before


def test_cells_that_another_queue_holds_are_refused(hived, api):
    hived.configure(config(A={NODE: 1}))
    hived.queue("native", 4)
    hived.run()
    assert list(hived.inspect("clusterstatus/virtualclusters")) == ["A", "native"]
    [error] = api.post("apply/", config(A={NODE: 2})).json()["errors"]
    assert error["path"] == "virtualClusters.A"


def test_a_queue_keeps_its_settings_and_goes_only_if_nothing_is_lost(hived):
    hived.configure(config(A={PAIR: 1}, B={PAIR: 1}, C={PAIR: 1}, default={PAIR: 1}))
    patch_queue("a", {"spec": {"weight": 3}}, actor=None)
    running = hived.start("B")
    warnings = hived.configure(config())[0].warnings
    assert {queue.name: queue.settings.quota for queue in Queue.objects.all()} == {
        "a": [],
        "b": [],
        "default": None,
    }
    assert len(warnings) == 2 and Queue.objects.get(name="a").settings.weight == 3
    assert hived.inspect("clusterstatus/virtualclusters/") == {}
    assert hived.group(running)["lazyPreemptionStatus"]["preemptor"] == f"team/{running.name}"


def test_nodes_are_bad_until_they_are_seen(hived, api):
    hived.finish_listing()
    api.post("apply/", config(A={"RACK": 1}))
    hived.run()
    status = hived.inspect("clusterstatus")
    cells = every_cell([*status["physicalCluster"], *status["virtualClusters"]["A"]])
    assert {cell["cellHealthiness"] for cell in cells} == {"Bad"}
    assert (hived.status("a")["quotaGpus"], hived.status("a")["shortfallGpus"]) == (8, 8)


def test_a_watched_file_counts_once_it_is_steady_and_says_something_new(db, tmp_path):
    path = tmp_path / "hivedscheduler.yaml"
    watched = WatchedFile(path)

    def save(text, looks=2):
        path.write_text(text)
        for _ in range(looks):
            watched.poll()
        return list(current_config().quotas), HivedConfig.objects.get().version

    first = yaml.safe_dump(config(A={NODE: 1}, B={NODE: 1}))
    assert save(first, looks=1) == (["a", "b"], 1)
    assert save(first.partition("  B:")[0], looks=1) == (["a", "b"], 1)
    assert save(f"# a comment\n{first}") == (["a", "b"], 1)
    assert save(first.replace("cellNumber: 1", "cellNumber: 2"), looks=4) == (["a", "b"], 1)
    assert "virtualClusters.B.virtualCells[0].cellNumber" in Event.objects.get().message
    assert save(yaml.safe_dump(config(A={NODE: 2}))) == (["a"], 2)


def test_admins_see_a_refused_edit_on_the_overview_until_a_file_is_accepted(api, client, tmp_path):
    path = tmp_path / "hivedscheduler.yaml"
    good, bad = (yaml.safe_dump(config(A={NODE: count})) for count in (1, 3))
    client.force_login(User.objects.get(username="root"))

    def is_shown_after(watched, text):
        path.write_text(text)
        watched.poll()
        watched.poll()
        return b"was refused, and the running configuration stays" in client.get("/").content

    watched = WatchedFile(path)
    shown = [is_shown_after(watched, text) for text in (good, bad, good, bad)]
    assert shown == [False, True, False, True]
    assert not is_shown_after(WatchedFile(path), good)  # as after a restart
