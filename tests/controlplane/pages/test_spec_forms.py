"""The admin's forms that are made from a schema."""

import re
from html import unescape

import pytest

from certification.catalog import built_in_categories
from certification.models import Definition
from controlplane.cluster.installation import the_installation, update_settings
from tests.support.forms import spec_errors, untouched

SETTINGS = "/admin/cluster/installation/1/change/"
NEW_DEFINITION = "/admin/certification/definition/add/"

AWKWARD = {
    "a list that is empty on purpose": {"topology": []},
    "a label with no value": {"nodeSelector": {"gpu": "", "version": "1.10"}},
    "text that a field would trim": {"ray": {"defaultRayImage": " a\nb "}},
    "an empty text": {"ray": {"defaultRayImage": ""}},
    "an item of two lines": {"storage": {"downloads": {"huggingFaceCommand": ["sh", "a\n\nb\n"]}}},
    "a word where a duration may stand": {"retention": {"workloads": "forever"}},
    "a date and a zero": {
        "usage": {"prices": [{"gpuModel": "h100", "perGpuHour": 0, "since": "2030-01-31"}]}
    },
    "more rows than a form may send": {
        "metrics": {"endpoints": [f"http://n{n}.invalid/metrics" for n in range(600)]}
    },
}


@pytest.mark.parametrize("spec", AWKWARD.values(), ids=AWKWARD)
def test_saving_changes_nothing_that_was_not_touched(admin_client, spec):
    update_settings(spec, actor=None)
    before = the_installation().settings

    form = untouched(admin_client.get(SETTINGS))

    assert admin_client.post(SETTINGS, form | {"mode": "observe"}).status_code == 302
    assert the_installation().settings == before | {"mode": "observe"}


def test_a_built_in_category_comes_through_its_form_unchanged(admin_client):
    blank = admin_client.get(NEW_DEFINITION, {"kind": "CertificationCategory"}).text
    link = unescape(re.findall(r'href="([^"]*)">communication-nccl-all-reduce<', blank)[0])

    form = untouched(admin_client.get(NEW_DEFINITION + link))
    assert "same as the built-in one" in admin_client.post(NEW_DEFINITION, form).text

    reply = admin_client.post(NEW_DEFINITION, form | {"description": "Ours"})

    assert reply.status_code == 302, spec_errors(reply)
    built_in = built_in_categories()["communication/nccl-all-reduce"]
    assert Definition.objects.get().spec == built_in.dump() | {"description": "Ours"}


def test_rows_keep_the_order_of_the_page_and_empty_ones_are_dropped(admin_client):
    the_installation()
    urls = {"9": "http://a.invalid/", "3": "", "1": "http://b.invalid/"}
    rows = {f"metrics.endpoints.{index}.url": url for index, url in urls.items()}

    admin_client.post(SETTINGS, untouched(admin_client.get(SETTINGS)) | rows)

    endpoints = the_installation().settings["metrics"]["endpoints"]
    assert endpoints == [{"url": "http://a.invalid/"}, {"url": "http://b.invalid/"}]


def test_a_refused_form_keeps_what_was_typed(admin_client):
    the_installation()
    typed = {
        "nodeSelector.0.key": ["pool"],
        "nodeSelector.0.value": ["a"],
        "nodeSelector.1.key": ["pool"],
        "nodeSelector.1.value": ["<b>"],
        "usage.prices:yaml": ["- {gpuModel: "],
    }

    reply = admin_client.post(SETTINGS, untouched(admin_client.get(SETTINGS)) | typed)

    assert spec_errors(reply).keys() == {"nodeSelector", "usage.prices"}
    assert spec_errors(reply)["nodeSelector"] == "'pool' is given twice."
    assert typed.items() <= untouched(reply).items()
    assert the_installation().settings == {}


def test_a_new_definition_does_not_replace_one_of_the_same_name(admin_client):
    form = {"kind": "LogProfile", "name": "p"}
    admin_client.post(NEW_DEFINITION, form | {"warmupSteps": "3"})

    assert "already exists" in admin_client.post(NEW_DEFINITION, form | {"warmupSteps": "4"}).text
    assert Definition.objects.get().spec["warmupSteps"] == 3
