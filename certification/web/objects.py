"""Rows as the API's public objects."""

from collections.abc import Sequence

from cellwright.common.durations import format_time
from certification.logs.measurement import Measurement, describe
from certification.models import Certification, Job, NodeResult, Tier, Workflow
from certification.planning.verdict import Verdict
from certification.states import Outcome, Phase, Standing
from controlplane.foundation.kinds import public_object
from controlplane.foundation.schema import Json


def _metadata(row: Tier) -> Json:
    return {"name": row.name, "uid": str(row.uid), "creationTimestamp": format_time(row.created_at)}


def _status(row: Tier) -> Json:
    return {
        "phase": row.phase,
        "reason": row.reason or None,
        "message": row.message or None,
        "conditions": row.conditions,
        "startTime": format_time(row.started_at),
        "completionTime": format_time(row.finished_at),
    }


def verdict_of(workflow: Workflow) -> Verdict:
    """An empty one until the Workflow has come to its own."""
    return Verdict.load(workflow.verdict) if workflow.verdict else Verdict("", "")


def certification_object(run: Certification, *, private: bool = True) -> Json:
    """`private` adds the whole spec, whose environment and dependencies are for admins."""
    metadata = {
        **_metadata(run),
        "namespace": run.namespace,
        "owner": run.owner.username if run.owner else None,
        "labels": run.labels,
        "annotations": run.annotations,
    }
    status = {
        **_status(run),
        "result": run.result,
        "simulated": run.simulated,
        "policy": run.policy or None,
        "failedNodes": run.failed_nodes,
        "excludedNodes": run.excluded_nodes,
        "categoryStatuses": [_category_status(each) for each in run.workflows.all()],
    }
    return public_object(run.kind, metadata, run.spec if private else _outline(run.spec), status)


def _outline(spec: Json) -> Json:
    categories = [{key: each[key] for key in ("domain", "variant")} for each in spec["categories"]]
    return {"target": spec.get("target", {}), "categories": categories}


def _category_status(workflow: Workflow) -> Json:
    domain, _, variant = workflow.category.partition("/")
    verdict = verdict_of(workflow)
    return {
        "domain": domain,
        "variant": variant,
        "workflow": workflow.name,
        "status": workflow.phase,
        "succeededNodes": verdict.having(Standing.PASSED),
        "failedNodes": [node.dump() for node in verdict.failed_nodes],
        "infrastructureFaults": [fault.dump() for fault in verdict.infrastructure_faults],
    }


def verdict_fields(workflow: Workflow) -> Json:
    verdict = verdict_of(workflow)
    fields = {k: v for k, v in verdict.dump().items() if k not in ("nodes", "reason", "message")}
    return {
        **fields,
        "judged": verdict.judged if workflow.verdict else None,
        "succeededNodes": verdict.having(Standing.PASSED),
        "suspectNodes": verdict.having(Standing.SUSPECT),
    }


def group_phase(job: Job | None) -> str:
    if job is None or not job.outcome:
        return "Running" if job else Phase.PENDING.value
    return (Phase.SUCCEEDED if job.outcome == Outcome.PASSED else Phase.FAILED).value


def workflow_object(workflow: Workflow, jobs: Sequence[Job], *, private: bool) -> Json:
    blueprint = workflow.blueprint or {}
    latest = {job.group: job for job in jobs if job.iteration == workflow.iteration}
    status = {
        **_status(workflow),
        **verdict_fields(workflow),
        "platform": blueprint.get("platform"),
        "gpuArchitecture": blueprint.get("architecture"),
        "appliedOverrides": blueprint.get("appliedOverrides", []),
        "excludedNodes": workflow.excluded_nodes,
        "iteration": workflow.iteration,
        "groups": [
            {**group, "phase": group_phase(latest.get(group["name"]))} for group in workflow.groups
        ],
    }
    domain, _, variant = workflow.category.partition("/")
    spec = {"domain": domain, "variant": variant}
    if private:
        spec["options"] = blueprint.get("options") or workflow.recipe["options"]
    status["jobs"] = [job_object(job, private=private) for job in jobs]
    return public_object("Workflow", _metadata(workflow), spec, status)


def measurement_of(job: Job) -> Json | None:
    return describe(Measurement.load(job.measurement)) if job.measurement else None


def job_object(job: Job, *, private: bool) -> Json:
    spec = {
        "group": job.group,
        "stage": job.stage or None,
        "iteration": job.iteration,
        "retry": job.retry,
        "nodes": job.nodes,
        "enableMNNVL": job.mnnvl,
    }
    status = {
        **_status(job),
        "outcome": job.outcome or None,
        "workload": str(job.workload_uid) if job.workload_uid else None,
        "restartCount": max(job.workloads_created - 1, 0),
        "values": job.values,
        "measurement": measurement_of(job),
        "warnings": job.warnings,
        "failureLog": job.failure_log if private else None,
    }
    return public_object("Job", _metadata(job), spec, status)


def node_result_object(result: NodeResult) -> Json:
    run = result.workflow.certification if result.workflow else None
    status = {
        "standing": result.standing,
        "message": result.message,
        "metric": result.metric or None,
        "value": result.value,
        "simulated": result.simulated,
        "latest": result.latest,
        "certification": str(run.uid) if run else None,
    }
    metadata = {"name": result.node, "creationTimestamp": format_time(result.at)}
    spec = {"node": result.node, "category": result.category}
    return public_object("NodeResult", metadata, spec, status)
