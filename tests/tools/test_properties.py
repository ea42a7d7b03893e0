import json

from hypothesis import given, settings
from hypothesis import strategies as st

from cambium.notes import lifecycle
from cambium.notes.items import Item
from cambium.notes.merging import merged
from cambium.notes.snapshot import Draft, Snapshot
from cambium.stores import codec

TEXTS = st.sampled_from(["", "a", "é\u2028", "\n    },\n    {\n", "\n    }\n  ]", '"\\', "\0", "\ud83d"])
VALUES = st.recursive(
    st.none() | st.integers(-1, 1) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["items", "id", "x"]), inner),
    max_leaves=4,
)
ITEMS = st.fixed_dictionaries({"id": st.sampled_from("abc"), "content": TEXTS}, optional={"x": VALUES})
FILES = st.fixed_dictionaries({"items": st.lists(ITEMS | ITEMS | VALUES, max_size=4)}, optional={"other": VALUES})


def decode(data, previous=None):
    return codec.decode(data, previous or Snapshot(), "file", "remedy")


def contents(snapshot):
    texts = snapshot.items.texts_at(range(len(snapshot.items.table.ids)))
    return {"items": list(map(json.loads, texts)), **snapshot.other_keys}


def canonical(values):
    return sorted(json.dumps(value, sort_keys=True) for value in values)


@st.composite
def layouts(draw):
    """The usual layout, with some lines indented as if they were at another depth, dropped or doubled."""
    lines = json.dumps(draw(FILES), indent=2).split("\n")
    flattened = draw(st.booleans())  # every nested line looks like the edge of an entry
    lines = ["    " + line.lstrip() if flattened and line.startswith("    ") else line for line in lines]
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(lines) - 1))
        line = lines[at].lstrip()
        lines[at] = draw(st.sampled_from([line, f"  {line}", f"    {line}", "", f"{line}\n{line}", f"\ufeff{line}"]))
    return "\n".join(lines).encode()


@settings(max_examples=200)
@given(layouts(), layouts())
def test_reading_by_pieces_equals_parsing_the_whole_file(earlier, data):
    snapshot = decode(data, decode(earlier))
    try:
        expected = json.loads(data)
    except ValueError:
        assert snapshot.damage
    else:
        assert snapshot.damage or contents(snapshot) == {"items": []} | expected
        assert not snapshot.damage or data.count(b'"items"') != 1 or not isinstance(expected.get("items"), list)
    assert snapshot == decode(data) == decode(data, snapshot)


def test_an_edge_inside_an_entry_is_not_taken_for_a_cut():
    data = b'{\n  "items": [\n    {\n"id": "a", "content": "", "x": [{\n    },\n    {\n}]\n    }\n  ]\n}'
    assert contents(decode(data)) == json.loads(data)


def test_unchanged_entries_are_not_parsed_again():
    items = [{"id": name, "content": name} for name in "abc"]
    first = decode(json.dumps({"items": items}, indent=2).encode())
    items[1]["content"] = "edited"
    second = decode(json.dumps({"items": items}, indent=2).encode(), first)
    assert [second.items[name] is first.items[name] for name in "abc"] == [True, False, True]


def test_entries_are_recognised_after_others_are_added_removed_or_moved():
    def file(names):
        return json.dumps({"items": [{"id": name, "content": name} for name in names]}, indent=2).encode()

    first = decode(file("abcde"))
    second = decode(file("xdeyab"), first)
    assert list(second.items) == list("xdeyab")
    assert all(second.items[name] is first.items[name] for name in "abde")


@settings(max_examples=50)
@given(FILES, ITEMS)
def test_a_write_adds_its_item_and_keeps_all_else(file, value):
    value["id"] = "b-new"
    draft = Draft(decode(json.dumps(file, indent=2).encode()))
    draft.put(Item.model_validate(value))
    data, snapshot = codec.encode(draft, "file")

    written = json.loads(data.decode())
    assert written == contents(snapshot)
    assert snapshot == decode(data)
    assert canonical(written.pop("items")) == canonical([*file.pop("items"), value])
    assert written == file
    assert list(snapshot.items.table.ids) == sorted(snapshot.items.table.ids)


def recalled(item, side):
    totals = item.trust.recalls_by_clone | {side: item.trust.recalls_by_clone.get(side, 0) + 1}
    return item.changed(trust=item.trust.changed(recalls=item.trust.recalls + 1, recalls_by_clone=totals))


EDITS = {
    "endorse": lambda item, side, at: lifecycle.endorsed(item, side, at, ""),
    "verify": lambda item, side, at: lifecycle.verified(item, at, side),
    "deprecate": lambda item, side, at: lifecycle.deprecated(item, side, at, ""),
    "revise": lambda item, side, at: lifecycle.revised(item, side, at, {"content": f"revised {at}"}),
    "generalize": lambda item, side, at: lifecycle.generalized(item, side, at, f"rule {at}"),
    "recall": lambda item, side, at: recalled(item, side),
    "annotate": lambda item, side, at: item.changed(**{side: "an unknown field"}),
}


def bodies(item):
    return {item.content, item.example, *(entry["content"] for entry in item.history)} - {""}


def stamps(item):
    return {(stamp.by, stamp.at) for stamp in item.trust.endorsements}


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(["kept", "arriving"]), st.sampled_from(list(EDITS))), max_size=8))
def test_merging_two_copies_loses_nothing_and_repeats_without_change(steps):
    copies = dict.fromkeys(["kept", "arriving"], Item(id="k-1", content="first", trust={"recalls": 2}))
    for day, (side, edit) in enumerate(steps, 1):
        copies[side] = EDITS[edit](copies[side], side, f"2026-01-{day:02}T00:00:00+00:00")
    kept, arriving = copies.values()

    whole = merged(kept, arriving)
    assert merged(whole, arriving) == whole
    assert merged(kept, kept) == kept
    assert bodies(whole) == bodies(kept) | bodies(arriving)
    assert stamps(whole) == stamps(kept) | stamps(arriving)
    assert whole.trust.recalls == 2 + sum(edit == "recall" for _, edit in steps)
    assert whole.active == (kept.active and arriving.active)
    assert (whole.last_verified or "") == max(kept.last_verified or "", arriving.last_verified or "")
    assert whole.model_extra == kept.model_extra | arriving.model_extra
