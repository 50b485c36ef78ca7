from contextlib import closing

from selfwright_bot.domain.chat import Person
from selfwright_bot.domain.usage import Usage
from selfwright_bot.store.store import Store
from selfwright_bot.turns.budget import day
from tests.standins.model import call
from tests.support.served import exchange


def test_a_person_at_their_cap_waits_while_others_go_on(unstarted):
    served, chat = unstarted.serve(mode="team", person_dollars="0.000001"), unstarted.slack
    (spender, _), (other, _), thread = served.member(chat), served.member(chat), chat.thread()
    served.model.on("first wish", call("list_agents"), "Listed.")
    exchange(chat, spender, thread, "first wish", "Your message is kept")
    chat.sees(chat.admin_channel, f"usage cap DOLLARS {spender.id}")
    chat.say(spender, thread, "second wish", mention=True)
    exchange(chat, other, thread, "my own wish", "my own wish")
    assert not served.asked("second wish")
    raising = f"!usage cap 5 {spender.id}"
    exchange(chat, spender, thread, raising, "Only an admin")
    exchange(chat, chat.admin, chat.dm(chat.admin), raising, f"({spender.id}) is $5.00")
    chat.sees(thread, "second wish")
    assert "Go on with it now" in served.asked("second wish")[0].text


def test_usage_of_earlier_days_shows_a_member_their_own_share_and_the_total(served):
    chat = served.telegram
    member, dm = served.member(chat)
    with closing(Store(served.installation.home)) as store:
        store.spending.add(day(1), "main", Person(member.id, "Me"), Usage(), 2)
        store.spending.add(day(1), "main", Person("telegram:9", "Lynx"), Usage(), 3)
        store.spending.add(day(7), "main", Person(member.id, "Me"), Usage(), 400)
    for period in ("yesterday", day(1)):
        shown = exchange(chat, member, dm, f"/usage {period}", "about $5.00").text
        assert f"Me ({member.id}): $2.00" in shown and "Lynx" not in shown
    exchange(chat, chat.admin, chat.dm(chat.admin), "/usage yesterday", "Lynx (telegram:9): $3.00")
    assert "$40" not in exchange(chat, member, dm, "/usage 7d", "Last 7 days").text
    exchange(chat, member, dm, "/usage 8d", ": $402.")
    exchange(chat, member, dm, "/usage 2026-02-30", "Write /usage")
    exchange(chat, member, dm, "/usage 2999-01-01", "has not come yet")
