import json
import re
from pathlib import Path

import pytest
import yaml
from django.test import Client

from controlplane.foundation.api import ApiView
from controlplane.foundation.kinds import KINDS
from controlplane.foundation.schema import API_VERSION
from controlplane.web.openapi.applying import manifests_by_kind
from controlplane.web.openapi.building import openapi_document
from controlplane.web.openapi.parameters import routes_by_path
from tests.support import contract

COMMITTED = Path(__file__).parents[3] / "docs" / "openapi.yaml"
WHERE = "Describe it in controlplane/openapi/areas/, then run `make openapi`."


def test_every_route_is_described_once():
    served = {
        (method, path)
        for path, route in routes_by_path().items()
        if route.is_api or path.startswith("/api/v1/")
        for method in route.methods or ["GET"]
        if not path.startswith("/^")  # what answers for routes that do not exist
    }
    served |= {("GET", "/healthz"), ("GET", "/readyz")}
    described = {(method, path) for method, path, _ in contract.operations()}
    assert not served ^ described, f"{sorted(served ^ described)} {WHERE}"
    ids = [operation["operationId"] for _, _, operation in contract.operations()]
    assert len(ids) == len(set(ids))


def test_every_kind_is_described():
    ours = {name for version, name in KINDS if version == API_VERSION}
    assert ours == manifests_by_kind().keys(), WHERE


def test_every_route_with_patch_can_lock_its_object_for_if_match():
    editable = [route.view for route in routes_by_path().values() if route.is_api]
    assert [view for view in editable if hasattr(view, "patch") and view.lock is ApiView.lock] == []


def test_the_committed_file_is_what_the_server_gives_to_anyone():
    served = Client().get("/api/schema/").json()
    is_current = served == yaml.load(COMMITTED.read_bytes(), yaml.CSafeLoader)
    assert is_current, "docs/openapi.yaml is stale: run `make openapi`."


def test_examples_fit_their_schemas():
    schemas = openapi_document()["components"]["schemas"]
    examples = [(each, one) for each in schemas.values() for one in each.get("examples", [])]
    for _, _, operation in contract.operations():
        if body := operation.get("requestBody"):
            content = body["content"]["application/json"]
            examples.append((content["schema"], content["example"]))
    assert len(examples) > 15
    assert [fault for schema, one in examples for fault in contract.faults(schema, one)] == []


def test_the_server_accepts_every_example_and_replies_as_described(api, stocked):
    for method, template, operation in contract.operations():
        if "requestBody" not in operation:
            continue
        path = template
        if "{" in template:
            path = contract.filled(template, api.items(contract.list_of(template))[-1])
        example = operation["requestBody"]["content"]["application/json"]["example"]
        with contract.rolled_back():
            reply = api.request(method, path, json.dumps(example))
        assert reply.status_code < 300, (template, reply.json())
        assert not contract.reply_faults(
            operation, reply.status_code, reply["Content-Type"], reply.json()
        ), template


@pytest.mark.parametrize("is_admin", [True, False])
def test_every_field_of_new_objects_is_described(api_as, stocked, is_admin):
    token = api_as("someone", admin=is_admin).token
    contract.check_every_list(Client(headers={"Authorization": f"Bearer {token}"}).get)


def test_a_wrong_missing_or_undescribed_field_is_noticed():
    schema, right = {"$ref": "#/components/schemas/NodeGpus"}, {"node": "n1", "gpus": 8}
    assert contract.faults(schema, right) == []
    for wrong in ({**right, "gpus": "8"}, {"node": "n1"}, {**right, "more": 1}):
        assert contract.faults(schema, wrong)


def test_the_page_has_every_operation_and_no_dead_link():
    html = Client().get("/api/docs/").text
    anchors = re.findall(r' id="([^"]+)"', html)
    assert len(anchors) == len(set(anchors))
    assert {operation["operationId"] for _, _, operation in contract.operations()} < {*anchors}
    assert set(re.findall(r'href="#([^"]+)"', html)) <= {*anchors}


def test_the_page_works_with_nothing_from_outside(page, live_server):
    reply = page.goto(f"{live_server.url}/api/docs/")
    assert "unsafe" not in reply.headers["content-security-policy"]
    page.locator("summary", has_text="Submit a workload").click()
    assert "example/train:1" in page.locator("#submitWorkload pre").inner_text()
    page.locator("#submitWorkload a", has_text="WorkloadManifest").click()
    assert "WorkloadSpec" in page.locator(":target").inner_text()
