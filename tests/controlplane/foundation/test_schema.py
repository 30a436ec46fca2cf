from datetime import timedelta
from typing import Literal

import pytest
from pydantic import Field

from controlplane.foundation.documents import read_document
from controlplane.foundation.errors import Invalid
from controlplane.foundation.schema import (
    Choice,
    Duration,
    Quantity,
    RawObject,
    Schema,
    read_envelope,
    validate,
)


class Policy(Choice):
    ALWAYS = "Always"
    ON_PRESSURE = "OnPressure"


class Variable(Schema):
    name: str
    value: str = ""


class Spec(Schema):
    gpus_per_replica: int = Field(0, ge=0)
    threshold: float = 0
    borrow: bool = True
    type: Literal["job", "service"] = "job"
    policy: Policy | None = None
    grace: Duration | None = None
    memory: Quantity | None = None
    env: list[Variable] = []
    args: list[str] = []
    selector: dict[str, str] = {}
    either: int | Variable | None = None
    pod: RawObject = {}


def read(text):
    return validate(Spec, read_document(text).data)


def errors_of(text):
    with pytest.raises(Invalid) as caught:
        read(text)
    return [str(error) for error in caught.value.errors]


@pytest.mark.parametrize(
    "written", ["8", "1.10", "010", "1e-4", "no", "true", "True", "2030-01-31"]
)
def test_where_text_is_wanted_a_value_stays_as_written(written):
    spec = read(
        f"env: [{{name: A, value: {written}}}]\nargs: [{written}]\nselector: {{a: {written}}}"
    )
    assert spec.env[0].value == spec.args[0] == spec.selector["a"] == written


SAME = {
    'gpusPerReplica: "8"': Spec(gpus_per_replica=8),
    "gpusPerReplica: 8.0": Spec(gpus_per_replica=8),
    "gpusPerReplica: 010": Spec(gpus_per_replica=10),
    "borrow: no": Spec(borrow=False),
    'borrow: "False"': Spec(borrow=False),
    "type: SERVICE": Spec(type="service"),
    "policy: onpressure": Spec(policy=Policy.ON_PRESSURE),
    "grace: 1h30m": Spec(grace=timedelta(minutes=90)),
    "memory: 1024": Spec(memory="1024"),
    "selector: {a: }": Spec(selector={"a": ""}),
    "env:\nborrow:": Spec(),
}


@pytest.mark.parametrize(("text", "spec"), SAME.items(), ids=SAME)
def test_other_spellings_mean_the_same(text, spec):
    assert read(text) == spec
    assert validate(Spec, spec.dump()) == spec


def test_a_raw_object_is_read_as_kubernetes_wants_it():
    pod = read(
        "pod: {hostIPC: no, readOnly: True, defaultMode: 0644, nodeSelector: {driver: 12.10},"
        " containers: [{args: [010, on], env: [{name: A, value: 1}],"
        " ports: [{containerPort: 80}]}]}"
    ).pod
    assert pod == {
        "hostIPC": False,
        "readOnly": True,
        "defaultMode": 0o644,
        "nodeSelector": {"driver": "12.10"},
        "containers": [
            {
                "args": ["010", "on"],
                "env": [{"name": "A", "value": "1"}],
                "ports": [{"containerPort": 80}],
            }
        ],
    }


WRONG = {
    "gpus_per_replica: 1": "gpus_per_replica: Unknown key. Did you mean 'gpusPerReplica'?",
    "env: [{name: A, vaule: b}]": "env[0].vaule: Unknown key. Did you mean 'value'?",
    "env: [{name: A, zzz: b}]": "env[0].zzz: Unknown key. Valid here: name, value.",
    "env: [{value: b}]": "env[0].name: Required.",
    "env: {A: b}": "env: Must be a list, not a map.",
    "gpusPerReplica: true": "gpusPerReplica: Must be a whole number, not 'true'.",
    "gpusPerReplica: 1.5": "gpusPerReplica: Must be a whole number, not 1.5.",
    "gpusPerReplica: -1": "gpusPerReplica: Must be at least 0, not -1.",
    "threshold: nan": "threshold: Must be a finite number, not 'nan'.",
    "type: jbo": "type: Must be 'job' or 'service', not 'jbo'. Did you mean 'job'?",
    "grace: 90": "grace: '90' is not a duration; write it like 90s, 10m or 1h30m.",
    "selector: {a: [b]}": "selector.a: Must be text, not a list.",
}


@pytest.mark.parametrize(("text", "error"), WRONG.items(), ids=WRONG)
def test_a_fault_is_a_path_and_a_plain_sentence(text, error):
    assert errors_of(text) == [error]


def test_a_path_through_a_union_holds_only_the_users_keys():
    assert "either.nmae: Unknown key. Did you mean 'name'?" in errors_of("either: {nmae: a}")


def test_an_envelope_ignores_what_the_server_sets():
    metadata = {"name": "a", "uid": "x", "owner": "root", "creationTimestamp": None}
    envelope = read_envelope(Spec, {"kind": "X", "metadata": metadata, "status": {"phase": 1}})
    assert envelope.metadata.dump() == {"name": "a", "labels": {}, "annotations": {}}
    assert envelope.spec == Spec()


def test_an_envelope_reports_every_fault_at_once():
    document = {
        "metadata": {"namespace": "A_b", "labels": {"a b": "c"}},
        "spec": {"x": 1},
        "sepc": 1,
    }
    with pytest.raises(Invalid) as caught:
        read_envelope(Spec, document)
    paths = {error.path for error in caught.value.errors}
    assert paths == {"metadata.name", "metadata.namespace", "metadata.labels.a b", "spec.x", "sepc"}


def test_generate_name_stands_in_for_a_name_only_where_allowed():
    document = {"metadata": {"generateName": "train-"}}
    assert read_envelope(Spec, document, generate_name=True).metadata.generate_name == "train-"
    with pytest.raises(Invalid, match=r"metadata\.name: Required"):
        read_envelope(Spec, document)
