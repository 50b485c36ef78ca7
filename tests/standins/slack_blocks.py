"""How Slack reads a message: what it refuses, what it shows, and whom it notifies."""

import re
from collections import Counter
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.models.views import View

MENTION = re.compile(r"<(@[UW]\w+|!(?:here|channel|everyone|subteam\^\w+))(?:\|[^<>]*)?>")
BARE = re.compile(r"(?<![^\W_])@(?:here|channel|everyone)(?![^\W_])")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class ApiError(Exception):
    def __init__(self, code, **more):
        super().__init__(code)
        self.answer = {"ok": False, "error": code, **more}


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from nodes(branch)


def check_blocks(blocks):
    try:
        for block in blocks:
            parsed = Block.parse(block)
            if parsed is None:
                raise ApiError("invalid_blocks")
            parsed.to_dict()  # Runs the SDK's validators, down to the elements.
    except (SlackObjectFormationError, TypeError) as error:
        raise ApiError("invalid_blocks", errors=[str(error)]) from None
    texts = [node for node in nodes(blocks) if isinstance(node.get("text"), str)]
    markdown = [node["text"] for node in texts if node["type"] == "markdown"]
    # Markdown is expanded: each of these becomes a block, and ends the block before it.
    tokens = [token for text in markdown for token in MARKDOWN.parse(text)]
    expanded = sum(2 * (token.type in ("heading_open", "hr", "table_open")) for token in tokens)
    kinds = Counter(token.type for token in tokens)
    if kinds["table_open"] > 1:
        raise ApiError("invalid_blocks", errors=["only_one_table_allowed"])
    if kinds["tr_open"] > 100 or kinds["th_open"] > 20:
        raise ApiError("invalid_blocks", errors=["a table has at most 100 rows of 20 cells"])
    if (
        len(blocks) + expanded > 50
        or not all(node["text"] for node in texts)
        or any(units(n["text"]) > 3000 for n in texts if n["type"] in ("plain_text", "mrkdwn"))
        or any(units(b["text"]["text"]) > 150 for b in blocks if b["type"] == "header")
    ):
        raise ApiError("invalid_blocks")
    if sum(map(units, markdown)) > 12_000 or sum(units(n["text"]) for n in texts) > 13_000:
        raise ApiError("msg_blocks_too_long")


def check_replacement(old, new):
    """Rich text can't be replaced by other blocks. Markdown may become rich text, or may not."""
    was, now = ({block["type"] for block in blocks} for blocks in (old, new))
    if "rich_text" in was and "rich_text" not in now:
        raise ApiError("block_mismatch")
    if "markdown" in was and not now & {"markdown", "rich_text"}:
        raise ApiError("block_mismatch")


def check_view(view):
    try:
        View(**view).to_dict()
    except SlackObjectFormationError as error:
        raise ApiError("invalid_arguments", errors=[str(error)]) from None
    check_blocks(view["blocks"])
    if any(block["type"] == "input" for block in view["blocks"]) and "submit" not in view:
        raise ApiError("invalid_arguments")


@dataclass
class Reading:
    """Where Slack's documents are silent, this assumes the worst."""

    text: str = ""
    links: list = field(default_factory=list)
    pings: list = field(default_factory=list)
    buttons: list = field(default_factory=list)

    def mrkdwn(self, text, bare_pings):
        self.pings += MENTION.findall(text) + (BARE.findall(text) if bare_pings else [])
        self.links += re.findall(r"<(https?://[^|>]+)", text)
        text = re.sub(r"<(?:[^<>|]*\|)?([^<>]*)>", r"\1", text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def markdown(self, text):
        self.pings += MENTION.findall(text)  # Even in code.
        shown = ""
        for token in MARKDOWN.parse(text):  # HTML is dropped.
            if token.type in ("fence", "code_block"):
                shown += token.content
            elif token.type == "inline":
                shown += "".join(map(self._inline, token.children)) + "\n"
        return shown.removesuffix("\n")

    def _inline(self, token):
        if token.type in ("link_open", "image"):
            self.links.append(token.attrs.get("href") or token.attrs.get("src"))
        if token.type == "text":
            self.pings += BARE.findall(token.content)
        if token.type in ("softbreak", "hardbreak"):
            return "\n"
        return "" if token.type == "html_inline" else token.content

    def node(self, node):
        match node["type"]:
            case "markdown":
                return self.markdown(node["text"])
            case "mrkdwn":
                return self.mrkdwn(node["text"], bare_pings=not node.get("verbatim"))
            case "plain_text" | "text":
                return node["text"]
            case "link":
                self.links.append(node["url"])
                return node.get("text", node["url"])
            case "user" | "usergroup" | "broadcast":
                self.pings.append(str(node))
                return ""
            case "channel":
                return f"#{node['channel_id']}"
            case "button":
                self.buttons.append(node["text"]["text"])
                return ""
        inner = [node["text"]] if "text" in node else []
        inner += node.get("fields", []) + node.get("elements", [])
        between = "" if node["type"].startswith("rich_text_") else "\n"
        return between.join(filter(None, map(self.node, inner)))


def read(message):
    reading = Reading()
    text = reading.mrkdwn(message.get("text", ""), bare_pings=message.get("link_names"))
    if message.get("blocks"):
        text = "\n".join(filter(None, map(reading.node, message["blocks"])))
    reading.text = text.replace("\u2060", "")  # A word joiner can't be seen.
    return reading
