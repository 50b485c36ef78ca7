"""What /status and /agents call things."""

from selfwright_bot.app.health import abilities
from selfwright_bot.containers.shipped import shipped_revision
from selfwright_bot.team.listing import tree
from selfwright_workers.revision import Check, Skill


def test_status_names_built_tools_and_skills_and_counts_checks():
    stock = shipped_revision()
    added = {"src/tools/read_rss.py": "", "src/tools/_shared.py": "", "src/tests/test_rss.py": ""}
    skill = Skill(name="digest", description="Sums up feeds.", digest="0" * 64)
    live = stock.model_copy(
        update={"files": stock.files | added, "skills": (skill,), "checks": (Check(command="ls"),)}
    )
    assert abilities(stock, stock) == []
    assert abilities(live, stock) == [
        "Built tools: read_rss",
        "Skills: digest",
        "Checks that later changes must pass: 1",
    ]


def test_the_first_agent_is_listed_as_the_assistant():
    idle = {"awake": False, "last_task": None, "answers": []}
    agents = [
        {"id": "main", "name": "main", "role": "main", "parent": None, **idle},
        {"id": "scout-1", "name": "Scout", "role": "specialist", "parent": "main", **idle},
    ]
    assert tree(agents) == "The assistant (main): asleep\n  Scout (scout-1): specialist, asleep"
