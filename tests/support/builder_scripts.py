"""What a parent and its builder do, for the scripted model."""

from tests.standins.model import call

READ_RSS = '''\
def run(url: str) -> str:
    """List the titles in an RSS feed."""
    import web

    return titles(web.get(url).body)


def titles(feed: bytes) -> str:
    from xml.etree import ElementTree

    return "\\n".join(i.findtext("title") for i in ElementTree.fromstring(feed).iter("item"))
'''
TEST_READ_RSS = """\
import unittest

from tools.read_rss import titles


class ReadRss(unittest.TestCase):
    def test_it_lists_the_titles(self):
        self.assertEqual(titles(b"<rss><item><title>One</title></item></rss>"), "One")
"""


def write(path, content):
    return call("write_file", path=f"/draft/{path}", content=content)


def report(text="Done. Every rule is kept, and all tests pass."):
    return call("send_to_agent", agentGroupId="parent", text=text)


def give_task(model, wish, task, *steps, files=(), builder="Builder"):
    """On `wish` the parent briefs its builder, which then takes these steps."""
    send = call("send_to_agent", agentGroupId=builder, text=task, files=list(files))
    model.on(wish, call("create_agent", name=builder), send, "I have asked the builder.")
    model.on(f"> {task}", *steps, "That is all.")


def submit(model, builder="Builder"):
    model.on("submit it", call("submit_change", agentGroupId=builder))
