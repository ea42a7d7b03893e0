import json
import os
import tracemalloc

import pytest

from cambium.base import limits
from cambium.base.errors import CambiumError
from cambium.importers import json_file
from cambium.importers.record import Problems
from tests.importers.support import by_ref, contents
from tests.support.world import SAMPLES, local_file, local_items

TEXTS = ["Café receipts are kept", "One line\u2028and the next", "Größe counts"]
RECORDS = [{"id": number, "content": text} for number, text in enumerate(TEXTS)]
ARRAY = json.dumps(RECORDS, indent=2, ensure_ascii=False)
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def export(*texts):
    return json.dumps([{"id": number, "text": text} for number, text in enumerate(texts, 1)])


def test_every_field_of_the_contract_is_mapped(load, project):
    reply = load("json", "export.json", (SAMPLES / "import-source.json").read_bytes())
    assert (reply["status"], reply["imported"], reply["warnings"]) == ("imported", 2, [])
    item = by_ref(project)["m-1"]
    assert item["content"] == "Credit notes — A credit note must cite the invoice it corrects"
    assert (item["why"], item["kind"]) == ("Required by the auditors", "rule")
    assert item["tags"] == ["credit-notes", "imported", "json"]
    assert item["source"] == {"system": "json", "ref": "m-1", "imported": True, "source_ts": "2026-03-01T09:00:00Z"}

    record = {"_id": 7, "memory": "Old", "tags": "a, b", "retrieval_hints": "why?", "validWhile": "v1", "ts": 17}
    load("json", "one.json", json.dumps(record | {"status": "Deprecated", "trust": {"recalls": 9}}))
    item = by_ref(project)["7"]
    assert (item["asks"], item["valid_while"], item["status"]) == (["why?"], "v1", "deprecated")
    assert (item["tags"][:2], item["trust"]["recalls"], item["source"]["source_ts"]) == (["a", "b"], 0, "17")


@pytest.mark.parametrize(
    "text", [ARRAY, LINES, f'{{"version": 1, "Entries": {ARRAY}}}'], ids=["array", "lines", "wrapped"]
)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
        lambda text: text.replace('"content"', '"Content"').replace('"id"', '" ID "').encode(),
        lambda text: text.replace('"id": 1', '"id": 1.0').encode(),
        lambda text: text.replace("é", "Ã©").encode(),
        lambda text: text.replace("\u2028", "\\u2028").encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text, saved):
    (tmp_path / "export").write_bytes(saved(text))
    records = [record.tidied() for record in json_file.read(tmp_path / "export", "export", Problems())]
    assert [(record.ref, record.content) for record in records] == list(zip("012", TEXTS, strict=True))


def test_correct_text_is_never_altered(load, project):
    texts = sorted(["“IRMÃ” said ﬁne &amp; √π", "ＡＢ ½ e\u0301 \\n", "部署前必须先备份", "naïve — 3×£5"])
    load("json", "export.json", export(*texts))
    assert contents(project) == texts


def test_two_files_with_the_same_ids_are_six_items_and_a_moved_file_adds_none(load, project):
    load("json", "a.json", export("Note 1 of a", "Note 2 of a", "Note 3 of a"))
    load("json", "b.json", export("Note 1 of b", "Note 2 of b", "Note 3 of b"))
    assert len(local_items(project)) == 6
    (project / "a.json").rename(project.parent / "moved.json")
    reply = load("json", "../moved.json")
    assert (reply["imported"], reply["duplicates"]) == (0, 3)
    reply = load("json", "../moved.json", export("Note 1 of a", "Corrected", "Note 3 of a"))
    assert (reply["imported"], reply["updated"], len(local_items(project))) == (0, 1, 6)


def test_an_unrelated_export_to_the_same_path_overwrites_nothing(load, project):
    first, second = ["Refunds take ten days", "Use UTC"], ["The VPN needs a token", "Backups run at night"]
    for texts in (first, second, first):
        load("json", "export.json", export(*texts))
    assert contents(project) == sorted(first + second)


def test_repeats_in_one_file_are_duplicates_and_a_reused_id_loses_nothing(load, project):
    records = [{"text": "Same"}, {"text": "Same"}, {"id": 1, "text": "One"}, {"id": 1, "text": "Uno"}, {"id": 2}, None]
    reply = load("json", "export.json", json.dumps(records))
    assert (reply["imported"], reply["duplicates"], reply["skipped"]) == (3, 1, 2)
    assert "record 5 of export.json" in reply["warnings"][0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ARRAY[:-20], "line 12, column"),
        ("[\n" + LINES, "line 3, column 1"),
        ('{"items": [\n{"text": "a"}\n', "line 3, column 1"),
        ("Just some words", "line 1, column 1"),
        ('[\n"a\0"]', "null character at line 2"),
        ("", "is empty"),
        ('{"text": "a"}'.encode("utf-16-le"), "UTF-16 with no byte order mark"),
        ('{"text": "a"}'.encode("utf-32"), "UTF-32"),
        ('{"text": "a"}'.encode("utf-16")[:-1], "UTF-16, but is damaged or cut short"),
        ("[]", "holds nothing to import"),
        ('{"a": 1}\n{"b": 2}', r"nothing to import \(2 skipped\). Skipped line 1 of export.json: it has no text"),
        (b"PK\x03\x04\x00\x00\x81\x8d\xff", "Save it as UTF-8"),
        ('{"text": "a", "x": ' + "[" * 64 + "]" * 64 + "}", "limit of 64"),
    ],
)
def test_a_broken_file_is_an_error_with_its_cause_and_changes_nothing(load, project, data, cause):
    with pytest.raises(CambiumError, match=cause):
        load("json", "export.json", data)
    assert not local_file(project).parent.exists()


def test_a_bad_line_is_skipped_and_its_number_given(load):
    reply = load("json", "export.jsonl", '{"text": "cut sho\n\n{"text": "' + "[" * 99 + '"}\noops\n')
    assert (reply["imported"], reply["skipped"]) == (1, 2)
    assert [line.split(" of ")[0] for line in reply["warnings"]] == ["Skipped line 1", "Skipped line 4"]


@pytest.mark.parametrize(("size", "cause"), [(limits.IMPORT_BYTES + 1, "200 MB"), (limits.IMPORT_BYTES, "limit of 64")])
def test_a_file_past_a_limit_is_refused_without_being_loaded(tmp_path, size, cause):
    path = tmp_path / "huge.json"
    path.write_bytes(b"[" * 100_000)
    os.truncate(path, size)
    tracemalloc.start()
    try:
        with pytest.raises(CambiumError, match=cause):
            list(json_file.read(path, path.name, Problems()))
        assert tracemalloc.get_traced_memory()[1] < size / 100
    finally:
        tracemalloc.stop()


def test_a_record_past_an_item_limit_is_named(load, project):
    labels = {"tags": [f"t{number}" for number in range(70)], "asks": ["x" * 301, "short"]}
    reply = load("json", "export.json", json.dumps([{"text": "word " * 20_000}, {"text": "Labelled", **labels}]))
    assert (reply["imported"], reply["skipped"]) == (1, 1)
    assert "record 1 of export.json" in reply["warnings"][0] and "64 KB" in reply["warnings"][0]
    assert "1 of 2 asks from record 2" in reply["warnings"][1]
    assert "imported" in reply["items"][0]["tags"]


def test_a_wrong_adapter_or_path_is_a_clear_error(load, project):
    os.mkfifo(project / "pipe")
    for source, name, cause in [
        ("yaml", "a.yaml", "json, markdown, csv"),
        ("json", "absent.json", "No such file"),
        ("json", ".", "not a regular file"),
        ("csv", "pipe", "not a regular file"),
        ("markdown", ".", "holds no readable file"),
    ]:
        with pytest.raises(CambiumError, match=cause):
            load(source, name)


def test_the_memory_servers_graph_gives_an_item_for_each_entity(load, project):
    mailer = {"type": "entity", "name": "mailer", "entityType": "service", "observations": ["Sends 200 a minute"]}
    relations = [{"from": start, "to": "queue", "relationType": "reads_from"} for start in ("mailer", "cron")]
    reply = load("json", "memory.jsonl", "\n".join(map(json.dumps, [*relations, mailer])))
    assert (reply["skipped"], reply["scope"], reply["items"][1]["kind"]) == (0, "local", "service")
    assert contents(project) == ["cron reads from queue", "mailer — Sends 200 a minute\nmailer reads from queue"]
    rewritten = mailer | {"observations": ["Was replaced by a hosted product, so ask billing for the key"]}
    reply = load("json", "memory.jsonl", json.dumps({"entities": [rewritten], "relations": []}))
    assert (reply["imported"], reply["updated"]) == (0, 1)


def test_a_comma_after_a_line_loses_no_record(load):
    assert load("json", "export.jsonl", '{"text": "a"}\n{"text": "b"},\n')["imported"] == 2


def test_a_records_url_is_kept_and_is_a_link_only_if_it_leads_to_the_web(load):
    records = [{"text": "a", "url": "https://example.com/a"}, {"text": "b", "URL": "wiki:b"}]
    first, second = (item["source"] for item in load("json", "export.json", json.dumps(records))["items"])
    assert (first["url"], second.get("url"), second["details"]) == ("https://example.com/a", None, "wiki:b")


def test_a_file_of_little_but_faults_is_given_up(load, monkeypatch):
    monkeypatch.setattr("cambium.importers.record._MOST_FAULTS", 10)
    with pytest.raises(CambiumError, match="Gave up at line 11 of"):
        load("json", "export.jsonl", "{}\n" * 50)


def test_tags_are_read_in_each_shape_that_callers_send(world, project):
    shapes = ["['redis', 'hot path']", "[redis, hot path]", ["redis,hot path"], ["['redis', \"hot path\"]"]]
    cambium = world.open(project)
    for tags in shapes:
        assert cambium.call("capture", content="x", tags=tags)["item"]["tags"] == ["redis", "hot path"]
    assert cambium.call("capture", content="x", tags="[wip] c++")["item"]["tags"] == ["[wip]", "c++"]
