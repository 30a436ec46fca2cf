from types import SimpleNamespace

import pytest
from pydantic import Field

from controlplane.foundation.replies import Omittable, Reply


class Sample(Reply):
    title: str = Field(alias="name")
    queue_name: str | None
    gpus: int | None
    note: Omittable[str] = None


def test_a_reply_copies_its_required_fields_from_a_row():
    row = SimpleNamespace(title="train", queue_name="research", gpus=8, note="private", secret="x")
    assert Sample.of(row).dump() == {"name": "train", "queueName": "research", "gpus": 8}


def test_empty_text_becomes_null_only_where_null_is_allowed():
    row = SimpleNamespace(title="", queue_name="", gpus=0)
    assert Sample.of(row).dump() == {"name": "", "queueName": None, "gpus": 0}


def test_a_given_field_takes_the_place_of_the_rows():
    row = SimpleNamespace(title="train", gpus=8)
    reply = Sample.of(row, queue_name="research", gpus=4, note="shrunk")
    assert reply.dump() == {"name": "train", "queueName": "research", "gpus": 4, "note": "shrunk"}


def test_a_field_that_has_no_source_is_an_error():
    with pytest.raises(AttributeError, match="queue_name"):
        Sample.of(SimpleNamespace(title="train", gpus=8))
