"""A large request is skimmed first. That must find broken limits, and never refuse a good one."""

import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.foundation.documents import read_documents, read_files
from controlplane.foundation.documents.brackets import without_bulk
from controlplane.foundation.documents.builder import Builder
from controlplane.foundation.documents.limits import Budget
from controlplane.foundation.documents.skimming import yaml_outline
from controlplane.foundation.documents.tokens import yaml_tokens
from controlplane.foundation.errors import Invalid
from tests.foundation.test_documents import EXPLOSIVE, LIMITS

PADDING = f"# {'x' * 100_000}\n"
# Reading stops here, so a limit that is named after it was found by skimming.
STUMBLE = "first: 1\nsecond: !unknown tag\n"
DEEP = "[" * 70 + "]" * 70
LAUGHS = EXPLOSIVE["aliases of aliases"][0]


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


BROKEN = {
    "documents": ("---\na: 1\n" * 1000, "documents"),
    "a List": ("items:\n" + "- a: 1\n  b: 2\n" * 1001, "documents"),
    "brackets": (f"a:\n  b: 1\n  c:\n  - d: 1\n    e: {DEEP}\n", "depth"),
    "indentation": ("".join(f"{' ' * n}a:\n" for n in range(65)), "depth"),
    "dashes": ("a:\n" + "- " * 64 + "x\n", "depth"),
    "aliases of aliases": (f"a:\n{indented(LAUGHS)}", "aliases"),
    "one alias of much": ("a: &a\n" + "- x\n" * 10_000 + "b: 1\nc: *a\n", "aliases"),
}


@pytest.mark.parametrize(("tail", "words"), BROKEN.values(), ids=BROKEN)
def test_a_limit_is_found_without_reading_what_comes_before(tail, words):
    with pytest.raises(Invalid, match=words):
        read_documents(PADDING + STUMBLE + tail)


@pytest.mark.parametrize(
    ("last", "words"), [(DEEP, "depth"), (json.dumps({"items": [{}] * 1001}), "documents")]
)
def test_a_limit_in_the_last_file_is_found_first_and_names_it(last, words):
    with pytest.raises(Invalid, match=words) as caught:
        read_files([("a", (PADDING + STUMBLE).encode()), ("b", last.encode())])
    assert [each.file for each in caught.value.errors] == ["b"]


def test_the_refusal_has_the_line():
    with pytest.raises(Invalid) as caught:
        read_documents(f"{PADDING}{STUMBLE}\nlast: {DEEP}")
    assert caught.value.errors[0].line == 5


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
    assert read_files([(None, content.encode()), (None, PADDING.encode())])


def alias_values(text):
    budget = Budget()
    with suppress(Invalid):  # skimming gives up there, with what it has counted
        list(Builder(yaml_tokens(text), budget).roots())
    return budget.alias_values


TEXT = st.lists(st.sampled_from(["a", "\n", " ", "- ", "*id001", "&id001 ", ": ", "[", "'"])).map(
    "".join
)
TREES = st.recursive(TEXT, lambda t: st.lists(t, max_size=3) | st.dictionaries(TEXT, t, max_size=3))


@given(TREES, TREES, st.sampled_from([None, "|", '"']), st.sampled_from([None, True, False]))
def test_an_outline_never_counts_more_than_its_file(shared, other, style, flow):
    value = {"a": [other, [shared]], "b": {"c": shared, "d": other}, "e": [shared, other]}
    text = yaml.safe_dump(value, default_style=style, default_flow_style=flow, width=20)
    assert alias_values(yaml_outline(text)) <= alias_values(text)


# Enough for a pair of brackets to count as vast. Reading stops at the tag.
BULK = "{a: [1, 2], é: 'it''s ]'}, # don't [\n" * 400 + "[" + "1," * 10_000 + "], "
IN_BRACKETS = {
    "depth": (f"a:\n  b: [{BULK}{'[' * 62}{']' * 62}]", "depth"),
    "documents": (f"[{BULK}{'{a: 1}, ' * 600}]", "documents"),
    "a List": (f"kind: List\nitems: [{BULK}{'{a: 1}, ' * 600}]", "documents"),
    "JSON with a trailing comma": (f'{{"items":[{BULK}{"{}, " * 600}]}}', "documents"),
    "values": (f"a: [{BULK}{'[1],' * 500_000}]", "values"),
    "aliases of aliases": (f"a: [{BULK}{{{', '.join(LAUGHS.splitlines())}}}]", "aliases"),
    "many aliases of some": (f"a: [{BULK}&a [{'{b: [c]}, ' * 40}], {'*a, ' * 90}]", "aliases"),
    "an alias of the whole": (f"a: &a [{BULK}{'[x], ' * 10_000}]\nb: *a", "aliases"),
    "after the brackets": (f"a: [{BULK}]\nb: it's\nc: {DEEP}", "depth"),
}


@pytest.mark.parametrize(("content", "words"), IN_BRACKETS.values(), ids=IN_BRACKETS)
@pytest.mark.parametrize("within_more", [False, True], ids=["alone", "within more"])
def test_a_limit_is_found_in_vast_brackets_without_reading_them(content, words, within_more):
    padding = PADDING if within_more else "\n" * len(PADDING)
    stumbling = content.replace("[1, 2]", "[!unknown 1, 2]", 1)
    with pytest.raises(Invalid, match=words):
        read_documents(f"# é😀\n{padding}{stumbling}")


def test_vast_brackets_may_reach_each_limit():
    deepest = "{a: " + "[" * 62 + "]" * 62 + "}"
    content = f"[{BULK}{deepest}, {{a: &a [1], b: [{'*a, ' * 5000}]}}, {'{a: 1}, ' * 597}]"
    assert len(read_documents(PADDING + content)) == 1000


AWKWARD = st.sampled_from(
    [
        *('"a, [b"', r'"\"]"', r'"\\"', "'it''s ['", "''", '"a\n  ]"', '"#"', '"*a &b"'),
        *("it's", 'a "b', "a#b", "a:'b", "a\n  'b", "a\xa0#b", "a # ] '\n", "#[\u2028 a"),
        *("!!str 'a]'", "? 'a]' : b", '"a":"]"', "a: '['", "&b '['", "*a", "[]", "{}"),
    ]
)
NESTED = st.recursive(
    AWKWARD, lambda each: st.lists(each, max_size=4).map(", ".join).map("[{}]".format)
)


@settings(max_examples=15)
@given(st.lists(NESTED, min_size=10, max_size=20).map(", ".join))
def test_vast_brackets_end_where_the_parser_ends_them(entries):
    text = f'a: &a 1\nb: [[{"1," * 10_000}], {entries}]\nc: ["]", [last]]\n'
    cut = without_bulk(text)
    assert len(cut) < len(text) - 10_000
    (whole,) = read_documents(text.replace("1," * 10_000, ""))
    (short,) = read_documents(cut)
    assert len(short.data["b"]) == len(whole.data["b"])
    assert short.data["c"] == whole.data["c"]
    assert cut.count("\n") == text.count("\n")
