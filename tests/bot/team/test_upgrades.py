"""A newer Selfwright ships another runner to an agent that has edited its own."""

from tests.support.builder_scripts import report
from tests.support.main_agent import in_draft, new_main_agent


def test_an_upgrade_merges_and_one_that_collides_follows_an_undo(tmp_path):
    def upgrade(old, new):
        main_agent.chat.finish()
        table = main_agent.container / "src/table.py"
        table.write_text(table.read_text().replace(old, new))
        return main_agent.open().chat.output

    def rows():
        return main_agent.result("bash", command="sed -n '1p;9p' /app/src/table.py").splitlines()

    with new_main_agent(tmp_path) as main_agent:
        main_agent.open().make_live(in_draft("sed -i '1s/= 1/= \"own\"/' src/table.py"), report())
        main_agent.say("/undo", "/undo 2")

        told = upgrade("ROW_9 = 9", "ROW_9 = 90")
        assert "(runner upgrade) of the assistant" in told
        assert "[card]" not in told
        assert rows() == ['ROW_1 = "own"', "ROW_9 = 90"]

        told = " ".join(upgrade("ROW_1 = 1", "ROW_1 = 10").split())
        assert "collides with its own edits in src/table.py" in told
        assert "To drop them: /undo 3. " in told
        assert rows() == ['ROW_1 = "own"', "ROW_9 = 90"]
        assert "+ROW_1 = 10" in main_agent.task(in_draft("cat UPGRADE.diff")).results[0]

        start = len(main_agent.chat.output)
        main_agent.say("/undo 3")
        main_agent.chat.prints("(runner upgrade) of the assistant", start)
        assert rows() == ["ROW_1 = 10", "ROW_9 = 90"]
