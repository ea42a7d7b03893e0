import json

from benchmarks import datasets, repo_docs
from benchmarks.docs_faq.__main__ import digest
from benchmarks.repo_docs import __main__ as fetching

PAGES = {
    "README.md": "# Tool\n\nIt copies files.\n\n## Retries\n\nA copy is (tried three\ntimes) and then dropped.\n",
    "docs/the api.rst": "======\nLimits\n======\n\nTen files at once.\n\n=====\nSpeed\n=====\n\nIt is fast enough.\n",
}


def label(path, start, end, place, quote):
    return {"path": path, "start": start, "end": end, "place": place, "digest": digest(quote)}


def test_a_fetched_project_becomes_a_followed_repository_whose_sections_meet_the_labels(tmp_path):
    for path, text in PAGES.items():
        (page := tmp_path / "host/o/r/c" / path).parent.mkdir(parents=True, exist_ok=True)
        page.write_text(text, encoding="utf-8")
    (pointers := tmp_path / "projects/p").mkdir(parents=True)
    (pointers / "source.json").write_text(json.dumps({"repo": "o/r", "commit": "c", "pages": list(PAGES)}))
    asked = {"text": "retries", "detail": "", "guess": "", "related": [{"path": "README.md", "start": 1, "end": 4}]}
    queries = [
        asked | {"id": "a", "relevant": [label("README.md", 5, 8, [5, 1, 17], "tried three times")]},
        asked | {"id": "b", "relevant": [label("docs/the api.rst", 2, 7, [2, 0, 9], "Six files")]},
    ]
    (pointers / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))

    assert fetching.fetch((tmp_path / "host").as_uri(), tmp_path / "data", pointers.parent) == ["b"]
    [project] = repo_docs.projects(tmp_path / "data")
    retries, limits = project.queries
    with project.opened(tmp_path / "stores", "none") as scratch:
        items = repo_docs.sections(scratch)
    headings = {item.id: item.source["heading"] for item in items}
    assert [headings[key] for key in retries.relevant_ids(items)] == ["Tool > Retries"]
    assert [headings[key] for key in retries.related_ids(items)] == ["Tool"]
    assert [headings[key] for key in limits.relevant_ids(items)] == ["Limits"]
    assert retries.is_shown(["No.", "It is TRIED three-times."])
    assert not retries.is_shown(["tried three", "three times"])


def test_every_label_names_a_listed_page_and_none_holds_its_text():
    count = 0
    for path in fetching.PROJECTS.glob("*/queries.jsonl"):
        pages = json.loads(path.with_name("source.json").read_bytes())["pages"]
        for query in datasets.rows(path):
            count += 1
            assert all(
                label["path"] in pages and "quote" not in label for label in query["relevant"] + query["related"]
            )
    assert count == 427
