import contextlib
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from controlplane.foundation.documents import MAX_BYTES, read_document, read_documents, read_files
from controlplane.foundation.errors import Invalid, TooLarge

CLEAN = "kind: Team\nmetadata:\n  name: é😀\nspec:\n  members: [a, b]\n"
DATA = {"kind": "Team", "metadata": {"name": "é😀"}, "spec": {"members": ["a", "b"]}}

SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian, no mark": CLEAN.encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "comments and empty documents": f"# a\n---\n---\n{CLEAN}# b\n---\n# c\n".encode(),
    "joined by cat": b"---\n" + CLEAN.encode("utf-8-sig"),
    "List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [DATA]}).encode(),
    "a page of the API": json.dumps({"items": [DATA], "next": None}).encode(),
    "JSON with tabs and surrogate pairs": json.dumps(DATA, indent="\t").encode(),
    "JSON from PowerShell": json.dumps([DATA], indent=4).replace("\n", "\r\n").encode("utf-16"),
    "flow style": "{kind: Team, metadata: {name: é😀}, spec: {members: [a, b,]}}".encode(),
}


def refusal(content):
    with pytest.raises(Invalid) as caught:
        read_documents(content)
    (error,) = caught.value.errors
    return error


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(content):
    (document,) = read_documents(content)
    assert document.data == DATA
    assert document.faults == []


def test_a_stream_of_json_objects_is_several_documents():
    documents = read_documents('{"a": 1}\n{"a": 2}\n')
    assert [(each.data, each.line, each.number) for each in documents] == [
        ({"a": 1}, 1, 1),
        ({"a": 2}, 2, 2),
    ]


@pytest.mark.parametrize(
    "written",
    [
        "no",
        "On",
        "1.10",
        "010",
        "08",
        "1e-4",
        "0x1F",
        "1_000",
        "12:30",
        "2030-01-31",
        ".inf",
        "1" * 30,
    ],
)
def test_an_unquoted_value_remembers_how_it_was_written(written):
    assert str(read_document(f"value: {written}").data["value"]) == written


def test_keys_are_always_text():
    assert list(read_document("on: a\n1.10: b\nnull: c").data) == ["on", "1.10", "null"]


def test_aliases_and_merges_are_copies_and_own_keys_win():
    data = read_document("a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}\nc: *a").data
    assert data["b"] == {"x": [1], "y": 3}
    data["c"]["x"].append(2)
    assert data["a"] == {"x": [1], "y": 2}


LINES = """\
---
metadata:
  labels:
    app: a
    app.kubernetes.io/name: b
spec:
  env:
  - name: A
  - name: B
    value: x
"""


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("", 2),
        ("metadata.labels.app.kubernetes.io/name", 5),
        ("spec.env[1].value", 10),
        ("spec.env[0].value", 8),
        ("spec.image", 6),
    ],
)
def test_a_path_has_the_line_of_as_much_of_it_as_was_written(path, line):
    assert read_document(LINES).line_of(path) == line


@pytest.mark.parametrize(
    "content",
    ["items:\n- {}\n- spec:\n    a: 1\n    a: 2\n", '[\n{},\n{"spec": {\n"a": 1,\n"a": 2}}]'],
    ids=["YAML", "JSON"],
)
def test_a_repeated_key_is_a_fault_of_its_own_document(content):
    first, second = read_documents(content)
    assert first.faults == []
    (fault,) = second.locate()
    assert (fault.path, fault.line, fault.document) == ("spec.a", 5, 2)
    assert "line 4" in fault.message


@pytest.mark.parametrize("content", ['a: "x\\0"', '{"a": "x\\u0000"}', '{"a": "x\\ud800"}'])
def test_what_postgresql_cannot_store_is_a_fault(content):
    document = read_document(content)
    assert document.data == {"a": "x\ufffd"}
    with pytest.raises(Invalid, match=r"^a: Holds a NUL"), document.located():
        pass


UNREADABLE = {
    "tab": ("a:\n\tb: 1\n", 2, "spaces, not tabs"),
    "fence": ("```yaml\na: 1\n```", 1, "Markdown fence"),
    "comment in JSON": ('// ours\n{\n"a": 1,\n"b": 2}', 3, "comment starts with '#'"),
    "no-break space": ("a:\xa01\nb: 2", 2, "no-break"),
    "the same, before an empty line": ("a:\xa01\n\nb: 2", 3, "no-break spaces on line 1"),
    "the same, before comments": ("# a\na:\xa01\n# b\n# c\nb: 2", 5, "no-break spaces on line 2"),
    "colon in a value": ("a: 1\nb: echo c: d\n", 2, "quote a value"),
    "open quote": ("a: 1\nb: 'c\nd: 2\n", 3, "starts on line 2"),
    "cut-off JSON": ('{"a": 1,\n"b": [', 2, "Not valid YAML or JSON"),
    "control character": ("a: 1\nb: \x1b\n", 2, "U+001B"),
    "tag": ("a: !!python/name:os.getcwd ''", 1, "tag"),
    "template": ("a: 1\nb: {{ .Values.b }}\n", 2, "template"),
    "alias inside its anchor": ("a: &a [*a]", 1, "*a"),
    "another encoding": ("a: 1\nb: é\n".encode("cp1252"), None, "Line 2 is not UTF-8"),
}


@pytest.mark.parametrize(("content", "line", "words"), UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_file_is_refused_with_the_cause(content, line, words):
    error = refusal(content)
    assert error.line == line
    assert words in error.message


def test_each_unreadable_file_is_named():
    with pytest.raises(Invalid) as caught:
        read_files([("a", b"x: ["), ("b", b"x: 1"), ("c", b"x: '")])
    assert [error.file for error in caught.value.errors] == ["a", "c"]


LIMITS = {
    "documents": (lambda n: "---\na: 1\n" * n, 1000, "documents: the limit is 1,000"),
    "List items": (lambda n: json.dumps({"items": [{}] * n}), 1000, "limit is 1,000"),
    "YAML depth": (lambda n: "a: " + "[" * (n - 1) + "]" * (n - 1), 64, "depth limit is 64"),
    "JSON depth": (lambda n: '{"a":' * n + "1" + "}" * n, 64, "depth limit is 64"),
    "alias values": (lambda n: "a: &a 1\nb: [" + "*a," * n + "]", 10_000, "aliases"),
    "documents among empty ones": (lambda n: "--- # a\n\n---\na: 1\n" * n + "---\n", 1000, "1,000"),
    "key length": (lambda n: json.dumps({"k" * n: 1}), 1024, "1,024 characters"),
    "size": (lambda n: "a: 1\n".ljust(n, "#"), MAX_BYTES, "8 MiB"),
}


@pytest.mark.parametrize(("make", "most", "words"), LIMITS.values(), ids=LIMITS)
def test_a_limit_can_be_reached_but_not_passed(make, most, words):
    assert read_documents(make(most))
    assert words in refusal(make(most + 1)).message


EXPLOSIVE = {
    "aliases of aliases": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
        "aliases",
    ),
    "aliases of long text": (f"a: &a {'x' * 10**6}\nb: [{'*a,' * 100}]", "aliases"),
    "depth through aliases": (f"a: &a {'[' * 40}{']' * 40}\nb: {'[' * 40}*a{']' * 40}", "depth"),
    "a million brackets in YAML": ("a: " + "[" * 10**6, "depth limit is 64"),
    "a million brackets": ("[" * 10**6, "depth"),
}


@pytest.mark.parametrize(("content", "words"), EXPLOSIVE.values(), ids=EXPLOSIVE)
def test_a_small_file_cannot_grow_large(content, words):
    assert words in refusal(content).message


def test_limits_count_across_files():
    with pytest.raises(Invalid, match="1,000"):
        read_files([(str(n), b"---\na: 1\n" * 600) for n in range(2)])
    with pytest.raises(TooLarge):
        read_files([(str(n), b"#" * (MAX_BYTES // 2 + 1)) for n in range(2)])


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=10,
)


@given(VALUES, st.booleans())
def test_json_reads_as_the_standard_parser_reads_it(value, escaped):
    assert read_document(json.dumps({"a": value}, ensure_ascii=escaped)).data == {"a": value}


@given(st.binary(max_size=30) | st.text("{}[]:,-&*!?|>'\"#<a1 \n\t\\", max_size=30))
def test_any_input_is_read_or_refused(content):
    with contextlib.suppress(Invalid):
        assert all(each.line >= 1 for each in read_documents(content))
