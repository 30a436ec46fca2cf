"""The reader refuses a limit where it meets it, and never what only looks like too much."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.foundation.documents import limits, read_documents, read_files
from controlplane.foundation.errors import Invalid
from tests.controlplane.foundation.test_documents import EXPLOSIVE, LIMITS, refusal

DEEP = "[" * 70 + "]" * 70
LAUGHS = EXPLOSIVE["aliases of aliases"][0]
# Reading on past the limit would end with this error instead.
UNREADABLE = "\n---\na: !unknown tag\n"
ENTRIES = "{a: [1, 2], é: 'it''s ]'}, # don't [\n" * 400 + "[1], "


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


OVER_A_LIMIT = {
    "documents": ("---\na: 1\n" * 1001, "documents"),
    "a List": ("items:\n" + "- a: 1\n  b: 2\n" * 1001, "documents"),
    "brackets": (f"a:\n  b: 1\n  c:\n  - d: 1\n    e: {DEEP}\n", "depth"),
    "indentation": ("".join(f"{' ' * n}a:\n" for n in range(65)), "depth"),
    "dashes": ("a:\n" + "- " * 64 + "x\n", "depth"),
    "aliases of aliases": (f"a:\n{indented(LAUGHS)}", "aliases"),
    "an alias of a long list": ("a: &a\n" + "- x\n" * 10_000 + "b: 1\nc: *a\n", "aliases"),
    "flow: depth": (f"a:\n  b: [{ENTRIES}{'[' * 63}{']' * 63}]", "depth"),
    "flow: documents": (f"[{ENTRIES}{'{a: 1}, ' * 600}]", "documents"),
    "flow: a List": (f"kind: List\nitems: [{ENTRIES}{'{a: 1}, ' * 600}]", "documents"),
    "flow: JSON with a trailing comma": (f'{{"items":[{ENTRIES}{"{}, " * 600}]}}', "documents"),
    "flow: aliases of aliases": (f"a: [{ENTRIES}{{{', '.join(LAUGHS.splitlines())}}}]", "aliases"),
    "flow: many aliases": (f"a: [{ENTRIES}&a [{'{b: [c]}, ' * 40}], {'*a, ' * 90}]", "aliases"),
    "flow: an alias of it all": (f"a: &a [{ENTRIES}{'[x], ' * 10_000}]\nb: *a", "aliases"),
    "flow: depth after it": (f"a: [{ENTRIES}]\nb: it's\nc: {DEEP}", "depth"),
    "flow: values": (f"a: [{ENTRIES}{'[1],' * 500_000}]", "values"),
    "nested merges": (
        "{<<: " * 30 + "{" + "".join(f"k{n}: 1, " for n in range(40_000)) + "}" * 31,
        "values",
    ),
}


@pytest.mark.parametrize(("content", "words"), OVER_A_LIMIT.values(), ids=OVER_A_LIMIT)
def test_reading_stops_at_the_limit(content, words):
    assert words in refusal(content + UNREADABLE).message


@pytest.mark.parametrize(
    ("content", "words"), [(DEEP, "depth"), (json.dumps({"items": [{}] * 1001}), "documents")]
)
def test_the_refusal_names_the_file_and_later_files_are_not_read(content, words):
    with pytest.raises(Invalid, match=words) as caught:
        read_files([("a", b"a: 1"), ("b", content.encode()), ("c", UNREADABLE.encode())])
    assert [each.file for each in caught.value.errors] == ["b"]


def test_the_refusal_has_the_line():
    assert refusal(f"# one\ntwo: 1\nthree: 2\n\nlast: {DEEP}").line == 5


def test_yaml_that_is_slow_to_parse_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARSE_SECONDS", 0.1)
    # libyaml compares each directive with all before it, and emits no event meanwhile.
    directives = "".join(f"%TAG !t{n}! x\n" for n in range(400_000))
    assert "Too slow to parse" in refusal(f"{directives}---\na: 1\n").message


HARMLESS = {
    "a script": f"a: 1\nb: |\n    first\n{indented(LAUGHS)}    {DEEP}\n",
    "quoted text": f'a: 1\nb: "first\n{indented(LAUGHS)}    {DEEP}"\n',
    "plain text": f"a: 1\nb: first\n    {DEEP}\n",
    "a comment": f"a: 1 # {DEEP}\n# {DEEP}\n",
    "open brackets": "a: &a 1\n" + "".join(f"b{n}: [\n  *a,\n]\n" for n in range(70)),
    "another list named items": "a:\n  items:\n" + "  - x\n" * 1001,
    "brackets in JSON text": json.dumps({"a": '\\"' + "[" * 70, "b": "x" * 100_000}),
    **{name: make(most) for name, (make, most, _) in LIMITS.items() if name != "size"},
}


@pytest.mark.parametrize("content", HARMLESS.values(), ids=HARMLESS)
def test_what_only_looks_like_too_much_is_read(content):
    assert read_documents(content)


def test_flow_style_may_reach_each_limit():
    deepest = "{a: " + "[" * 62 + "]" * 62 + "}"
    content = f"[{ENTRIES}{deepest}, {{a: &a [1], b: [{'*a, ' * 5000}]}}, {'{a: 1}, ' * 597}]"
    assert len(read_documents(content)) == 1000


AWKWARD = st.sampled_from(
    [
        *('"a, [b"', r'"\"]"', r'"\\"', "'it''s ['", "''", '"a\n  ]"', '"#"', '"*a &b"'),
        *("it's", 'a "b', "a#b", "a:'b", "a\n  'b", "a\xa0#b", "a # ] '\n", "#[\u2028 a"),
        *("!!str 'a]'", "? 'a]' : b", '"a":"]"', "a: '['", "&b '['", "*a", "[]", "{}"),
    ]
)


@given(st.lists(AWKWARD, max_size=20))
def test_brackets_in_quotes_and_comments_end_no_list(entries):
    (document,) = read_documents(f'a: &a 1\nb: [{", ".join(entries)}]\nc: ["]", [last]]\n')
    assert len(document.data["b"]) == len(entries)
    assert document.data["c"] == ["]", ["last"]]
