"""HTML as the text that a reader would see, with Markdown for headings, lists, code and links."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg", "select"}
_PARAGRAPHS = {"title", "p", "blockquote", "table", "ul", "ol", "dl", "hr", "section", "article"}
_LINES = {"div", "br", "tr", "li", "dt", "dd", "nav", "header", "footer", "main", "figcaption"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}


def html_to_text(html: str, url: str) -> str:
    reader = _Reader(url)
    with suppress(AssertionError):  # How the parser gives up on a malformed declaration.
        reader.feed(html)
        reader.close()
    return "".join(reader.parts).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._base = url
        self._gap = ""  # The white space owed before the next word.
        self._prefix = ""  # The markup owed before it, dropped if no word comes.
        self._unseen = 0
        self._preformatted = False
        self._link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        if self._unseen:
            return
        attributes = dict(attrs)
        self._separate(tag)
        if tag == "base":
            self._base = self._address(attributes.get("href")) or self._base
        elif tag == "a":
            self._end_link()
            self._link = self._address(attributes.get("href"))
            self._prefix += "[" if self._link else ""
        elif tag == "img" and (alt := attributes.get("alt")):
            self.handle_data(f" {alt} ")
        elif tag == "li" or tag in _HEADINGS:
            self._prefix = _HEADINGS.get(tag, "- ") + ("[" if self._prefix.endswith("[") else "")
        elif tag in ("td", "th") and "\n" not in self._gap:
            self._gap = " | "
        elif tag == "pre":
            self._write("```\n")
            self._preformatted = True

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= tag in _UNSEEN
            return
        if tag == "a":
            self._end_link()
        elif tag == "pre" and self._preformatted:
            self.parts.append("```" if self.parts[-1].endswith("\n") else "\n```")
            self._preformatted = False
        elif (tag == "li" or tag in _HEADINGS) and not self._prefix.endswith("["):
            self._prefix = ""
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if self._preformatted:
            self._write(data)
            return
        if data[:1].isspace():
            self._gap = self._gap or " "
        if words := data.strip():
            self._write(re.sub(r"\s+", " ", words))
            self._gap = " " if data[-1].isspace() else ""

    def _separate(self, tag: str) -> None:
        if tag in _PARAGRAPHS or tag in _HEADINGS or tag == "pre":
            self._gap = "\n\n"
        elif tag in _LINES and "\n" not in self._gap:
            self._gap = "\n"

    def _write(self, text: str) -> None:
        self.parts.append(self._gap + self._prefix + text)
        self._gap = self._prefix = ""

    def _end_link(self) -> None:
        if self._link and not self._prefix.endswith("["):
            self.parts.append(f"]({self._link})")
        self._prefix = self._prefix.removesuffix("[")
        self._link = ""

    def _address(self, href: str | None) -> str:
        if href and not href.startswith("#"):
            with suppress(ValueError):
                address = urljoin(self._base, href.strip())
                if address.startswith(("http:", "https:", "mailto:")):
                    return address
        return ""
