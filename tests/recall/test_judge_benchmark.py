import json
import re

from benchmarks import judge, repo_docs
from benchmarks.repo_docs import Place, Query
from tests.recall.test_judge import reader

PAGE = "# Queue\n\nThe queue drains at midnight.\n\n# Jobs\n\nJobs have a colour and a name.\n"


def test_prompts_are_saved_without_labels_and_their_answers_are_read_back(world, capsys):
    (world.folder / "repo").mkdir()
    (world.folder / "repo" / "a.md").write_text(PAGE, encoding="utf-8")
    queries = (
        Query("1", "p", "when does the queue drain?", "label", "label", (Place("a.md", 1, 4),), (), ("label",)),
        Query("2", "p", "jobs lose their colour", "label", "label", (), (Place("a.md", 5, 7),), ()),
    )
    project, folder, rounds = repo_docs.Project("p", world.folder, queries), world.folder / "judged", []
    for number in range(3):
        (scratch := world.folder / f"scratch {number}").mkdir()
        replay = judge.Replay(folder, scratch)
        with project.opened(world.folder / "stores", "none", CAMBIUM_JUDGE_COMMAND=replay.command) as opened:
            asked = judge.ask(opened, queries)
        for batch in replay.save_missing():
            _, *parts = re.split(r"===== prompt (\w+) =====", text := batch.read_text("utf-8"))
            rounds.append((batch.stem.partition("-")[0], len(parts) // 2, "label" in text))
            prompts = zip(parts[::2], parts[1::2], strict=True)
            rows = [
                {
                    "id": name,
                    "answer": reader()(prompt if "colour\n</q" not in prompt else prompt.replace("midnight", "")),
                }
                for name, prompt in prompts
            ]
            (folder / "answers" / f"{batch.stem}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    assert rounds == [("guesses", 2, False), ("verdicts", 2, False)]
    judge.report({"p": asked}, [])
    assert "| p | 1 | 1 | 100% | 0% | 0% |" in capsys.readouterr().out
