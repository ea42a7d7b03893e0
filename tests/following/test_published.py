import pytest

from cambium.following import places
from cambium.following.catalog import view_of
from cambium.following.citing import line_of
from cambium.following.generated import generated_asks
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.following.repos import commit, hits, write

ALL = '[sources]\ndocs = ["*.md", "*.rst", "*.adoc", "!hidden.md"]\nexclude = ["private/"]\n'
UPLOAD = "# Upload\n\nThe upload limit is {} MB.\n\n## Types\n\nAny type of file may be sent.\n"


@pytest.fixture
def served(world, project):
    """Commits files, and gives the followed items by their ref."""
    session = Session(project, overrides={"CAMBIUM_MODEL": "none"})
    world.cleanup.callback(session.close)

    def after(files):
        commit(project, {"cambium.toml": ALL} | files)
        view = view_of(Call(session).read())
        return {item.source_ref: item for item in view.docs.items.values()}

    return after


def extra(item, name):
    return item.model_extra.get(name)


def test_a_page_follows_the_files_that_it_includes_and_only_those_that_it_may(world, project, served):
    (world.folder / "outside.txt").write_text("zebra", encoding="utf-8")
    (project / "link.txt").symlink_to(world.folder / "outside.txt")
    targets = "../outside.txt", world.folder / "outside.txt", "link.txt", "private/a.txt", "hidden.md", "later.txt"
    page = '# Retry\n\n## Example config\n\n```\n--8<-- "examples/retry.yaml"\n```\n\n## Others\n\n'
    page += "".join(f'--8<-- "{target}"\n\n' for target in targets)
    files = {
        "docs/a.md": page,
        "examples/retry.yaml": "backoff_ceiling: 45\n",
        "private/a.txt": "zebra",
        "hidden.md": "zebra",
    }
    example, others = (served(files)[f"docs/a.md#Retry > {name}"] for name in ("Example config", "Others"))
    assert (example.source["line"], example.source["includes"]) == (3, ["examples/retry.yaml"])
    assert "zebra" not in others.content and extra(others, "only_a_lead")
    cambium = world.open(project)
    assert [item["id"] for item in hits(cambium, "backoff_ceiling")] == [example.id]
    assert cambium.call("recall", query="retry others later.txt")["results"] == []
    items = served({"examples/retry.yaml": "backoff_ceiling: 90\n", "later.txt": "Now it is here."})
    assert items[example.source_ref].content.endswith("backoff_ceiling: 90\n```")
    assert (items[others.source_ref].id, items[others.source_ref].content[-15:]) == (others.id, "Now it is here.")


def test_an_include_follows_links_within_the_commit(world, project, served):
    write(project, {"man/a.txt": "first", "man/b.txt": "second", "private/c.txt": "zebra", "docs/x": ""})
    links = {"one.txt": "../man/a.txt", "man": "../man", "hidden.txt": "../private/c.txt", "loop": "loop", "up": "/"}
    for name, target in links.items():
        (project / "docs" / name).symlink_to(target)
    names = "one.txt", "man/b.txt", "hidden.txt", "loop", "up/man/a.txt", "later.txt"
    item = served({"docs/a.md": "".join(f'--8<-- "docs/{name}"\n' for name in names)})["docs/a.md"]
    assert (item.content, item.source["includes"]) == ("first\nsecond", ["man/a.txt", "man/b.txt"])
    (project / "docs/one.txt").unlink()
    (project / "docs/one.txt").symlink_to("../man/b.txt")
    assert served({})["docs/a.md"].content == "second\nsecond"
    (project / "docs/later.txt").symlink_to("man/a.txt")
    assert served({})["docs/a.md"].content == "second\nsecond\nfirst"


def test_lines_stay_true_after_removals_and_includes(served):
    page = 'Intro.\n\n# A { #a }\n\n\nalpha\n\n<!-- x\n\ny -->\n\nbeta\n--8<-- "i.txt"\ngamma\n'
    items = served({"a.md": page, "i.txt": "inner1\ninner2\ninner3"})
    item, words = items["a.md#A"], ("A", "alpha", "beta", "inner1", "inner3", "gamma")
    assert [line_of(item, item.content.index(word)) for word in words] == [3, 6, 12, 13, 13, 14]
    assert line_of(items["a.md"], 3) == 1


def test_what_a_release_attached_to_a_section_still_finds_it(world, project, served):
    item = served({"a.md": "# Deploy { #deploy }\n\nRun it.\n\n<!-- old -->\n"})["a.md#Deploy"]
    place, typed = places.place("a.md", ("Deploy { #deploy }",)), "Run it.\n\n<!-- old -->"
    assert (item.id, item.content) == (f"d-{place}", "Deploy\n\nRun it.")
    generated = {"text": places.digest(f"Deploy {{ #deploy }}\n\n{typed}", ""), "asks": ["how do I ship"]}
    assert generated_asks(item.changed(generated_asks=generated)) == ["how do I ship"]


@pytest.mark.parametrize("suffix", ["md", "adoc"])
def test_a_draft_is_known_from_toml_too_and_in_asciidoc(served, suffix):
    tops = "+++\ndraft = true\n+++", "+++\npublished = false\n+++", "---\ndraft: true\n---", "+++\ndraft = false\n+++"
    items = served({f"{number}.{suffix}": f"{top}\n# Tier\n\nIt costs 90." for number, top in enumerate(tops)})
    assert {ref: item.content for ref, item in items.items()} == {f"3.{suffix}#Tier": "Tier\n\nIt costs 90."}


def test_drafts_and_pointers_are_left_out_and_secrets_are_masked(world, project, served):
    tops = "draft: true", "published: false", "search:\n  exclude: true", "search: exclude", "unlisted: true"
    files = {f"{number}.md": f"---\n{top}\n---\nThe tier costs 90 a seat." for number, top in enumerate(tops)}
    files["lfs.md"] = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
    token = "ghp_" + "aB3dE5gH7j" * 3 + "kL9mN1"
    files["key.md"] = f"---\ndraft: false\ndescription: Has {token}\n---\n# Key {token}\n\nUse {token} to log in."
    (item,) = served(files | {"a.rst": ":nosearch:\n\nHidden.\n", "b.org": "* Unread"}).values()
    assert token not in item.model_dump_json() and "to log in" in item.content
    status = world.open(project).call("status")["following"]
    assert (status["pages"], status["left_out"], status["unread"]) == (1, 7, {".org": 1})


def test_a_deprecated_badge_is_a_notice_but_a_deprecated_decision_is_withdrawn(world, project, served):
    page = "---\nstatus: deprecated\n---\n# XML export\n\nXML export goes away in 5.0. Use JSON export instead."
    served({"docs/xml.md": page, "adr/1.md": page})
    reply = world.open(project).call("recall", query="XML export")
    (hit,) = reply["results"] + reply["weak_matches"]
    assert (hit["source"]["path"], hit["may_be_stale"]) == ("docs/xml.md", "This page is marked as deprecated.")


def test_a_long_description_is_stored_once(served):
    page = f"---\ndescription: {'word ' * 8_000}zebra\n---\n" + "".join(f"# S{n}\n\nText.\n\n" for n in range(300))
    stored = "".join(item.model_dump_json() for item in served({"a.md": page}).values())
    assert stored.count("zebra") == 1


def test_other_versions_point_at_the_current_one(served):
    files = {"docs/upload.md": UPLOAD.format(50), "versions.json": '["2.0", "1.0"]'}
    files |= {
        f"versioned_docs/version-{name}/upload.md": UPLOAD.format(size) for name, size in (("2.0", 50), ("1.0", 5))
    }
    items = served(
        files | {"versioned_docs/version-1.0/fax.md": "# Fax\n\nDial.\n\n## Kinds\n\nAny type of file may be sent."}
    )
    old = items["versioned_docs/version-1.0/upload.md#Upload"]
    assert extra(old, "notice") == "This is from version 1.0, an older one."
    assert extra(old, "copy_of") == items["docs/upload.md#Upload"].id
    assert extra(items["versioned_docs/version-1.0/fax.md#Fax"], "copy_of") is None
    assert (
        extra(items["versioned_docs/version-1.0/fax.md#Fax > Kinds"], "copy_of")
        == items["docs/upload.md#Upload > Types"].id
    )
    items = served({"docs/upload.md": None})
    newest = items["versioned_docs/version-2.0/upload.md#Upload"]
    assert extra(items[old.source_ref], "copy_of") == newest.id
    assert (extra(newest, "copy_of"), extra(newest, "notice")) == (None, None)


def test_a_translation_points_at_its_original_even_when_it_lags(served):
    english = "# Retry\n\nIntro.\n\n## New\n\nUse `jitter`.\n\n## Budget\n\nSet `retry_budget` to 3.\n"
    items = served(
        {"docs/en/retry.md": english, "docs/de/retry.md": "# Erneut\n\nText.\n\n## Etat\n\nSetze `retry_budget`.\n"}
    )
    assert extra(items["docs/de/retry.md#Erneut > Etat"], "copy_of") == items["docs/en/retry.md#Retry > Budget"].id
    assert "translation (de)" in extra(items["docs/de/retry.md#Erneut"], "notice")


def test_text_that_is_followed_twice_through_an_include_takes_one_place(served):
    page = '--8<-- "README.md"\n\n# Limits\n\nNote:\n\n--8<-- "note.md"\n'
    items = served({"README.md": "# Shop\n\nIt sells.", "note.md": "Ten a day.", "docs/index.md": page})
    assert extra(items["docs/index.md#Shop"], "copy_of") == items["README.md#Shop"].id
    assert extra(items["note.md"], "copy_of") == items["docs/index.md#Limits"].id
    assert extra(served({"docs/index.md": None})["note.md"], "copy_of") is None


SHOP = {
    "src/shop/__init__.py": "from .refunds import Refund\nfrom .taxes import *\n",
    "src/shop/refunds.py": 'class Refund:\n    """It waits 14 days by default."""\n\n'
    '    def send(self):\n        """Send it."""\n\n'
    '    def _log(self):\n        """Log it."""\n',
    "src/shop/gifts.py": "from . import refunds\n\n\nclass Gift(refunds.Refund[int]):\n    pass\n",
    "src/shop/taxes.py": 'def rate():\n    """Give the rate."""\n\n\ndef other():\n    """Another."""\n',
}


@pytest.mark.parametrize(
    ("path", "page", "names"),
    [
        ("a.rst", ".. autoclass:: shop.Refund", {"Refund"}),
        (
            "a.rst",
            ".. currentmodule:: shop\n\n.. autoclass:: Refund\n   :members:\n\n.. autofunction:: rate",
            {"Refund", "Refund.send", "rate"},
        ),
        ("a.rst", ".. autoclass:: shop.Refund\n\n   .. automethod:: _log", {"Refund", "Refund._log"}),
        ("a.rst", ".. automodule:: shop.taxes\n   :members: other", {"other"}),
        ("a.rst", ".. autoclass:: shop.gifts.Gift\n   :members:", set()),
        ("a.rst", ".. autoclass:: shop.gifts.Gift\n   :members: send", {"Refund.send"}),
        ("a.rst", ".. automodule:: shop.gifts\n   :members:\n   :inherited-members:", {"Refund", "Refund.send"}),
        ("a.md", "::: shop.gifts.Gift\n    options:\n      inherited_members: true", {"Refund", "Refund.send"}),
        ("a.md", "::: shop.refunds\n\n::: os.path", {"Refund", "Refund.send"}),
        ("a.md", "::: shop.taxes\n    options:\n      members: [rate]", {"rate"}),
    ],
)
def test_the_symbols_that_a_page_shows_are_served_without_code(served, path, page, names):
    assert {item.source["heading"] for item in served(SHOP | {path: page}).values() if item.kind == "code"} == names


def test_code_and_directives_give_the_same_items_and_follow_changes(world, project, served):
    ref = "src/shop/refunds.py#Refund"
    shown = served(SHOP | {"a.rst": ".. autoclass:: shop.Refund"})[ref]
    assert "30 days" in served({"src/shop/refunds.py": SHOP["src/shop/refunds.py"].replace("14", "30")})[ref].content
    files = {"cambium.toml": ALL + 'code = ["src/**/*.py"]\n', ".gitattributes": "taxes.py linguist-generated\n"}
    items = served(files | SHOP | {"src/private/a.py": '"""Hidden."""', "src/old.py": "print 1"})
    assert [name.partition("#")[2] for name in sorted(items) if name.startswith("src")] == [
        "Refund",
        "Refund._log",
        "Refund.send",
    ]
    cambium = world.open(project)
    (found,) = hits(cambium, "how many days does it wait by default", kind="code")
    assert (found["id"], found["source"]["path"], found["source"]["line"]) == (shown.id, "src/shop/refunds.py", 1)
    assert found["created_at"] and not any("old.py" in line for line in cambium.call("recall", query="x")["warnings"])
    write(project, {"cambium.toml": '[sources]\ncode = ["*.py", "*.c"]\n'})
    status = cambium.call("status")
    assert status["following"]["symbols"] == 4 and any("'*.c' in sources.code" in line for line in status["warnings"])
    assert served({"a.rst": "Nothing."}).keys() == {"a.rst"}
