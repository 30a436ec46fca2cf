"""Random histories of both kinds of pod on written-out trees, with faults and new files."""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest

from scheduling.engine import Phase
from scheduling.hived.configuration.config import Configuration
from scheduling.hived.inspect_api.bindings import CellBindings, Gang, Granted
from scheduling.hived.inspect_api.cell_status import CellStatus
from scheduling.specs import QueueSpec
from scheduling.translate import engine_queue
from tests.scheduling.engine.support import Cluster, node, pods
from tests.scheduling.hived.support import NODE, PAIR, config

SEEDS = int(os.environ.get("TEST_ENGINE_SEEDS", "3"))
NAMES = [f"n{number}" for number in range(6)]
QUOTAS = [
    {"a": {"RACK": 1}, "b": {NODE: 1, PAIR: 2}, "c": {PAIR: 1, f"{PAIR}.T4": 2}},
    {"a": {NODE: 2}, "b": {PAIR: 3}, "c": {"RACK": 1}},
    {"a": {PAIR: 1}, "b": {"RACK": 2}, "c": {}},
]


def random_config(chance):
    document = config(NAMES[:2], NAMES[2:4], NAMES[4:], **chance.choice(QUOTAS))
    for rack in document["physicalCluster"]["physicalCells"]:
        for written in rack["cellChildren"]:
            leaves = [{"cellAddress": index} for index in chance.sample(range(4), 4)]
            written["cellChildren"] = [{"cellChildren": leaves[:2]}, {"cellChildren": leaves[2:]}]
    written["cellChildren"][0]["pinnedCellId"] = "pin"
    document["virtualClusters"]["c"]["pinnedCells"] = [{"pinnedCellId": "pin"}]
    return Configuration(document)


class History:
    def __init__(self, seed, plugin_share):
        self.chance, self.plugin_share = random.Random(seed), plugin_share
        self.cluster = Cluster([])
        self.reconfigure()

    def reconfigure(self):
        self.config, cluster = random_config(self.chance), self.cluster
        cluster.nodes = {name: self.config.overlay(name, node(name, 4, "t4")) for name in NAMES}
        specs = {q: QueueSpec.model_validate({"quota": v}) for q, v in self.config.quotas.items()}
        cluster.queues = [engine_queue(*each) for each in specs.items()]
        cluster.restart()

    def submit(self):
        chance, queue = self.chance, self.chance.choice("abc")
        by_index, priority = chance.random() >= self.plugin_share, chance.choice([-1, -1, 0, 1, 2])
        self.cluster.submit(
            f"gang{self.cluster.now}",
            pods(chance.choice([1, 1, 2]), chance.choice([1, 1, 2, 3, 4]), by_index=by_index),
            queue=queue,
            priority=priority,
            borrow=not by_index,
            lazy_preemption=chance.random() < 0.3,
            pinned="pin" if queue == "c" and priority >= 0 and chance.random() < 0.4 else "",
        )

    def finish(self):
        if self.cluster.specs:
            self.cluster.finish(self.chance.choice(sorted(self.cluster.specs)))

    def flip_health(self):
        spec = self.cluster.nodes[self.chance.choice(NAMES)]
        self.cluster.set_node(replace(spec, healthy=not spec.healthy))

    def step(self):
        moves = {self.submit: 10, self.finish: 8, self.cluster.victims_exit: 4}
        moves |= {self.cluster.restart: 1, self.flip_health: 1, self.reconfigure: 0.5}
        self.chance.choices(list(moves), list(moves.values()))[0]()

    def check(self):
        cluster = self.cluster
        running = cluster.in_phase(Phase.PLACED) + cluster.in_phase(Phase.STOPPING)
        slots = [(id, slot) for id in running for slot in cluster.states[id].slots]
        gpus = Counter((slot.node, gpu) for _, slot in slots for gpu in slot.gpus)
        assert set(gpus.values()) <= {1}, "a GPU was given out twice"
        kinds = {(slot.node, cluster.specs[id].pod_sets[0].by_index) for id, slot in slots}
        assert len(kinds) == len({name for name, _ in kinds}), "a node has both kinds"
        for id, slot in slots:
            spec, state = cluster.specs[id], cluster.states[id]
            if state.guaranteed and spec.pod_sets[0].by_index:
                leaves = [self.config.physical.leaves[slot.node, gpu] for gpu in slot.gpus]
                assert {leaf.parent.pin for leaf in leaves} == {spec.pinned}
                assert "@" not in slot.cell or len({leaf.parent for leaf in leaves}) == 1
        self.check_bindings()
        if not self.plugin_share and all(spec.healthy for spec in cluster.nodes.values()):
            self.check_guarantee()

    def check_guarantee(self):
        """One GPU fits any cell, so it waits only when its queue's cells are full."""
        for spec in (self.cluster.specs[id] for id in self.cluster.in_phase(Phase.WAITING)):
            if spec.priority >= 0 and spec.gpus == 1:
                cells = self.cluster.status(spec.queue).cells
                assert all(c.used_gpus == c.gpus for c in cells if c.pinned == spec.pinned)

    def check_bindings(self):
        cluster, physical = self.cluster, self.config.physical
        rack = physical.chains["RACK"]
        granted = {
            queue.name: [
                Granted(rack, rack.types.index(line.level), physical.pins.get(line.pinned))
                for line in queue.quota
                for _ in range(line.count or 1)
            ]
            for queue in cluster.queues
        }
        gangs = [
            Gang(id, spec.queue, spec.priority if state.guaranteed else -1, False, state.slots)
            for id, spec in cluster.specs.items()
            if (state := cluster.states[id]).phase is Phase.PLACED
        ]
        healthy = {name for name, spec in cluster.nodes.items() if spec.healthy}
        status = CellStatus(CellBindings(physical, healthy, granted, gangs))
        assert status.virtual_clusters().keys() == set("abc")


@pytest.mark.parametrize("plugin_share", [0, 0.4], ids=["by index", "mixed"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_gpu_is_given_out_twice_and_the_kinds_never_share_a_node(seed, plugin_share):
    history = History(seed, plugin_share)
    for _ in range(150):
        history.step()
        history.check()
