"""For `dump`: fills the tables that a short run leaves empty, and takes this machine out."""

# ruff: noqa: E402
import os
import sys
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
django.setup()

from django.apps import apps
from django.contrib.admin.models import ADDITION, LogEntry
from django.contrib.auth.models import Group, Permission
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from controlplane.accounts.models import SignInFailure, User
from controlplane.cluster.models import KueueWorkload, NodeSample, Pod
from controlplane.cluster.signals import pods_changed
from controlplane.notifications.channels import apply_channel
from scheduling import inbox
from scheduling.idle import set_idle_candidates
from scheduling.models import IdleCandidate, Lease
from tests.scheduling.hived.support import NODE, HivedWorld, config
from workloads.models import Workload
from workloads.utilization.metering.history import sum_past_days
from workloads.utilization.models import UsageDay, WorkloadSample


def add_accounts_rows():
    admin, group = User.objects.get(username="admin"), Group.objects.create(name="auditors")
    reading = Permission.objects.get(codename="view_auditentry")
    group.permissions.add(reading), admin.groups.add(group), admin.user_permissions.add(reading)
    LogEntry.objects.create(user=admin, object_repr="research", action_flag=ADDITION)
    SignInFailure.objects.create(account="0" * 64, network="127.0.0.1/32")
    SessionStore().create()
    webhook = {"url": "https://hooks.example.com/hook", "secret": "not-a-real-secret"}
    spec = {"team": "research", "webhook": webhook, "enabled": False}
    apply_channel({"metadata": {"name": "chat"}, "spec": spec}, actor=None)


def add_history(idle):
    hour = int(timezone.now().timestamp()) // 3600 * 3600 - 3600
    NodeSample.objects.create(node="h100-0001", at=hour, utilization={"0": 91.5})
    WorkloadSample.objects.create(owner=idle.uid, step=3600, at=hour, utilization=0)
    usage = UsageDay.objects.order_by("day").first()
    usage.pk, usage.day = None, usage.day - timedelta(days=1)
    usage.save()
    sum_past_days()


def add_hived_pod():
    world = HivedWorld()
    world.configure(config(["t4-0001"], legacy={NODE: 1}))
    world.start("legacy", 2, name="hived")


def add_rows_in_passing(idle):
    now = timezone.now()
    set_idle_candidates([IdleCandidate(owner=idle.uid, title=str(idle), since=now, expires_at=now)])
    inbox.post(inbox.Topic.SETTINGS)
    Workload.objects.filter(pk=idle.pk).mark_due()
    foreign = Pod.objects.get(name="foreign")
    pods_changed.send(sender=Pod, changed=[], removed=[foreign])
    foreign.delete()
    KueueWorkload.objects.create(uid="0" * 32, job_uid="1" * 32, name="job-earlier")


def main():
    Lease.objects.update(holder="")
    idle = Workload.objects.get(name="idle")
    add_accounts_rows(), add_history(idle), add_hived_pod(), add_rows_in_passing(idle)
    User.objects.update(password="!")
    Lease.objects.update(holder="")
    models = apps.get_models(include_auto_created=True)
    if empty := [model._meta.label for model in models if not model._base_manager.exists()]:
        sys.exit(f"Give these tables a row, in dump.py or last_rows.py: {', '.join(empty)}")


if __name__ == "__main__":
    main()
