from pathlib import Path

import pytest

from cambium.following.proposing import propose
from cambium.following.sources_file import parse
from cambium.runtime.call import Call
from cambium.runtime.session import Session
from tests.following.repos import commit

RELEASES = "# History\n\n## 0.2\n\nThe default port is now 8000.\n"
DOCUMENTED = 'def run():\n    """Run it."""\n'


@pytest.fixture
def init(world, project):
    def run(files):
        commit(project, files)
        session = Session(project, overrides={"CAMBIUM_MODEL": "none"})
        world.cleanup.callback(session.close)
        call = Call(session)
        proposed = propose(call.space.checkout, call.space.catalog, call.warn)
        return parse(Path(proposed["file"]).read_bytes()), proposed

    return run


def pages(*paths):
    return dict.fromkeys(paths, "# Page\n\nSome text.\n")


def test_it_takes_in_the_projects_own_pages_and_says_what_it_leaves_out(init):
    own = pages("README.md", "docs/history.md", "docs/a.rst", "web/x.mdx", "pkg/README.md", "docs/data/a.md", "a.adoc")
    own |= pages("docs/snapshots/restore.md", "docs/vendor/onboarding.md", "docs/tests/writing.md", "tests/README.md")
    own |= pages("docs/changelog-policy.md", "docs/releases/process.md", "test-plans/login.md", "vendor/README.md")
    others = pages(
        "CHANGELOG.md", "HISTORY.rst", "docs/release-notes.md", "docs/releases/1.2.md", "docs/releases/1.3.md"
    )
    others |= pages("vendor/x/README.md", "tests/samples/README.md", "tests/example-post.md", "a[1]/LICENSE.md")
    others |= pages(".github/ISSUE_TEMPLATE/bug.md", *(f"pkg{number}/CHANGELOG.md" for number in range(4)))
    others |= pages("src/snapshots/a.md", "docs/node_modules/x/a.md", "docs/wip/a.md", "_drafts/a.md")
    others |= {"guide/history.md": RELEASES, "mkdocs.yml": "draft_docs: |\n  wip/  # later\n", "tests/a.yaml": "a: 1"}
    sources, proposed = init(own | others | {"docs/a.org": "* A", "docs/b.org": "* B", "docs/requirements.txt": "x"})
    assert [path for path in own | others if sources.follows(path)] == list(own)
    assert sources.history and "CHANGELOG.md" in sources.exclude and not sources.excludes("tests/a.yaml")
    assert [line.split()[0] for line in proposed["left_out"]] == ["Release", "Drafts,", "Test", "Others'", "Licences,"]
    assert "passes over 2 pages in a format that is not read (2 .org)" in proposed["summary"]


VERSIONED = "web/versioned_docs/version-{}/a.md".format


@pytest.mark.parametrize(
    ("followed", "others", "config"),
    [
        (
            ["web/docs/a.md"],
            [VERSIONED("2.0"), VERSIONED("1.0"), "web/i18n/fr/docusaurus-plugin-content-docs/current/a.md"],
            {},
        ),
        (["docs/a.md"], [VERSIONED("2.0")], {"web/docusaurus.config.js": "path: '../docs',\n// lastVersion: '2.0'"}),
        ([VERSIONED("1.0")], ["web/docs/a.md", VERSIONED("2.0")], {"web/docusaurus.config.ts": "lastVersion: '1.0'"}),
        ([VERSIONED("lion")], [VERSIONED("zebra")], {"web/versions.json": '["lion", "zebra"]'}),
        (["docs/v1.10/a.md"], ["docs/v1.9/a.md", "docs/v2.0-beta/a.md"], {}),
        (["docs/a.md"], ["docs/v1/a.md", "docs/v2/a.md"], {}),
        (["docs/a.md"], ["docs/archive/3.1/a.md"], {}),
        (["docs/a.md"], ["versions/v4/a.md"], {}),
        (["docs/a.md", "docs/v2/a.md", "api/index.md", "api/v1/index.md"], [], {}),
        (
            ["src/a.md", "tour/src/a.md"],
            ["first-edition/src/b.md", *(f"redirects/{name}.md" for name in "abcd")],
            {"book.toml": 'title = "Guide"', "first-edition/book.toml": 'title = "Guide"', "tour/book.toml": ""},
        ),
        (["docs/latest/a.md"], ["docs/1.0/a.md", "docs/next/a.md"], {}),
        (["docs/upgrading/1.0/a.md", "docs/upgrading/2.0/a.md", "v1/a.md", "v2/b.md", "01/a.md", "02/a.md"], [], {}),
        (["docs/en/a.md", "docs/en/b.md"], ["docs/de/a.md", "docs/it/a.md", "docs/zh-Hans/a.md"], {}),
        (["content/de/a.md"], ["content/en/a.md"], {"hugo.toml": "defaultContentLanguage = 'de'"}),
        (["docs/a.md", "README.md"], ["docs/ja/a.md", "README.zh-CN.md", "README_fr.md"], {}),
        (["docs/a.fr.md"], ["docs/a.en.md"], {"mkdocs.yml": "- locale: en\n- locale: fr\n  default: true\n"}),
        (["docs/index.md", "docs/hr/index.md", "docs/it/index.md", "a.md", "a.ts.md", "fix.md", "fix-de.md"], [], {}),
    ],
)
def test_it_follows_one_version_and_one_language(init, followed, others, config):
    sources, proposed = init(pages(*followed, *others) | config)
    assert [path for path in followed + others if sources.follows(path)] == followed
    assert sum(int(line.split()[-2]) for line in proposed["left_out"]) == len(others)


def test_it_proposes_the_code_that_has_documentation(init):
    own = {
        "src/shop/a.py": DOCUMENTED,
        "src/shop/spec/build/b.py": "x = 1",
        "main.go": "package a\n\n// Run runs.\nfunc Run() {}\n",
    }
    others = dict.fromkeys(["tests/a.py", "src/shop/tests/a.py", "src/shop/_vendor/a.py", "examples/a.py"], DOCUMENTED)
    others |= {"main_test.go": own["main.go"], "web/a.js": "function a() {}", "setup.py": DOCUMENTED}
    sources, proposed = init(own | others)
    assert [path for path in own | others if sources.follows_code(path)] == list(own)
    assert "2 documented symbols" in proposed["summary"]
