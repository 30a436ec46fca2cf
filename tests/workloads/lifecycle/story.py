"""A workload's surroundings, changed step by step, to put the pure life cycle in exact corners."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec

from controlplane.cluster import labels
from controlplane.cluster.settings_spec import LifecycleSettings
from workloads.lifecycle import actions, results
from workloads.lifecycle.observed import ClaimView, ObjectView, ObservedState, PodView
from workloads.lifecycle.records import Progress, Status
from workloads.lifecycle.workload import decide
from workloads.phases import Phase
from workloads.render import Facts, Identity, make_plan
from workloads.spec import read_workload

START = datetime(2026, 1, 1, tzinfo=UTC)
IDENTITY = Identity("w", "ns", "0123abcd", "here")


def planned(metadata=(), **spec):
    spec = {"image": "busybox", "entrypoint": "train", **spec}
    plan = make_plan(
        read_workload({"metadata": {"name": "w", **dict(metadata)}, "spec": spec})[0], Facts()
    )
    return {"plan": plan, "driver": plan.driver}


def condition(kind, status="True", **more):
    return {"type": kind, "status": status, **more}


def waiting(reason, message=""):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [{"name": "workload", "state": state}]}


def exited(code, reason="Error", at="2026-01-01T00:00:01Z", message=""):
    ended = {"exitCode": code, "reason": reason, "finishedAt": at, "message": message}
    return {"containerStatuses": [{"name": "workload", "state": {"terminated": ended}}]}


class Story:
    def __init__(self, **spec):
        self.spec = spec
        self.observed = ObservedState(
            START,
            identity=IDENTITY,
            settings=LifecycleSettings(),
            watching_since=START,
            **planned(**spec),
        )
        self.status = Status(Phase.PENDING, Progress(), [])
        self.claims, self.pods, self.objects = {}, {}, {}
        self.step()

    def change(self, **facts):
        self.observed = replace(self.observed, **facts)

    def edit(self, **spec):
        self.spec |= spec
        self.change(**planned(**self.spec), generation=self.observed.generation + 1)

    def step(self, seconds=0):
        """Decide once, and change the claims as the database would. Calls are left unanswered."""
        self.change(
            now=self.observed.now + timedelta(seconds=seconds),
            claims=list(self.claims.values()),
            pods=list(self.pods.values()),
            objects=list(self.objects.values()),
        )
        self.status.current_attempts = self.status.open_attempts
        self.status = msgspec.convert(msgspec.to_builtins(self.status), Status)
        self.decision = decide(self.observed, self.status)
        for action in self.decision.claim_changes:
            match action:
                case actions.Submit(uid):
                    self.claims[uid] = ClaimView(uid)
                case actions.Requeue(uid):
                    self.claims[uid] = ClaimView(uid, self.claims[uid].placements)
                case actions.Release(uid):
                    self.claims.pop(uid, None)
        return self.status.phase

    def asked(self, kind):
        return [
            a for a in (*self.decision.calls, *self.decision.claim_changes) if isinstance(a, kind)
        ]

    def answer(self, call, result):
        results.record_result(self.status.progress, call, result)

    def create(self, uid):
        """Let the one Create that was asked for succeed, and give its last object that uid."""
        (call,) = self.asked(actions.Create)
        uids = [*(ref.name for ref in call.group.refs[:-1]), uid]
        self.answer(call, results.Created(uids, self.observed.now))
        return call.objects[-1]

    def place(self, *nodes):
        """Place the first waiting claim, and make the attempt's objects and gated pods."""
        claim = next(claim for claim in self.claims.values() if not claim.slots)
        sets = self.observed.plan.demand.pod_sets
        members = [(pods, index) for pods in sets for index in range(pods.count)]
        slots = [
            {"podSet": pods.name, "index": index, "node": node, "gpus": pods.gpus}
            for (pods, index), node in zip(members, nodes, strict=True)
        ]
        self.claims[claim.uid] = ClaimView(
            claim.uid, claim.placements + 1, slots, self.observed.now, guaranteed=True
        )
        self.step()
        number = self.status.attempts
        made = self.create(f"job-{number}")
        marks = {labels.ATTEMPT: str(number)}
        name = made["metadata"]["name"]
        self.objects[number] = ObjectView(f"job-{number}", made["kind"], name, marks)
        for slot in slots:
            self.add_pod(f"{slot['node']}-{number}", number, slot["podSet"], slot["index"])
        return self.step()

    def add_pod(self, name, number, pod_set="workers", index=0):
        marks = {labels.ATTEMPT: str(number), labels.POD_SET: pod_set}
        marks["batch.kubernetes.io/job-completion-index"] = str(index)
        self.pods[name] = PodView(name, name, marks, gates=[labels.GATE])

    def run(self, *nodes):
        self.place(*nodes)
        for node in nodes:
            status = {"conditions": [condition("Ready")]}
            name = f"{node}-{self.status.attempts}"
            self.pod(name, node_name=node, gates=[], phase="Running", status=status)
        return self.step()

    def pod(self, name, **changes):
        self.pods[name] = replace(self.pods[name], **changes)

    def controller(self, number=1, **status):
        self.objects[number] = replace(self.objects[number], status=status)

    def job_fails(self, number=1, reason="BackoffLimitExceeded"):
        self.controller(number, conditions=[condition("FailureTarget", reason=reason)])

    def evict(self, eviction):
        claim = next(claim for claim in self.claims.values() if claim.slots)
        self.claims[claim.uid] = replace(claim, eviction=eviction)

    def finish_removal(self):
        """Let the removals that were asked for succeed."""
        for remove in self.asked(actions.Remove):
            self.answer(remove, results.Removed(pods_gone=True))
            mark = str(remove.attempt)
            self.pods = {n: p for n, p in self.pods.items() if p.labels[labels.ATTEMPT] != mark}
            if remove.refs:
                self.objects.pop(remove.attempt, None)
        return self.step()
