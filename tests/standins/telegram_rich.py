"""The Bot API's documented rules for a rich message that is given as blocks."""

from tests.standins.telegram_rules import bad_request, units

MARKS = {"bold", "italic", "underline", "strikethrough", "spoiler", "code", "url"}


def read_rich(message):
    """What a reader sees, as a text and its entities. A table's cells are set off by tabs."""
    if len(message.keys() & {"blocks", "html", "markdown"}) != 1 or not message.get("blocks"):
        raise bad_request("RICH_MESSAGE_EMPTY")
    reader = _Reader()
    reader.blocks(message["blocks"], 1)
    text = reader.text.rstrip("\n")
    if len(text) > 32768 or reader.count > 500:
        raise bad_request("RICH_MESSAGE_TEXT_TOO_LONG")
    if message.get("skip_entity_detection"):  # Nothing is found in code.
        reader.entities.append({"type": "code", "offset": 0, "length": units(text)})
    return text, reader.entities


class _Reader:
    def __init__(self):
        self.text, self.entities, self.count = "", [], 0

    def blocks(self, blocks, depth):
        for block in blocks:
            self.count += 1
            match block:
                case {"type": "paragraph" | "pre", "text": text} if text:
                    self.words(text, depth)
                    self.text += "\n"
                case {"type": "blockquote", "blocks": inner} if inner:
                    self.blocks(inner, depth + 1)
                case {"type": "table", "cells": rows} if rows:
                    for row in rows:
                        self.row(row, depth + 1)
                case _:
                    raise bad_request(f"can't parse InputRichBlock: {block}")

    def row(self, cells, depth):
        self.count += 1
        if len(cells) > 20:
            raise bad_request("RICH_MESSAGE_TABLE_COLS_TOO_MANY")
        for cell in cells:
            if cell.get("align") not in ("left", "center", "right"):
                raise bad_request("can't parse RichBlockTableCell: align")
            if cell.get("valign") not in ("top", "middle", "bottom"):
                raise bad_request("can't parse RichBlockTableCell: valign")
            self.words(cell.get("text", ""), depth)
            self.text += "\t"
        self.text = self.text[:-1] + "\n"

    def words(self, text, depth):
        if depth > 16:
            raise bad_request("RICH_MESSAGE_DEPTH_INVALID")
        match text:
            case str():
                self.text += text
            case list():
                for each in text:
                    self.words(each, depth)
            case {"type": kind, "text": inner} if kind in MARKS:
                start = units(self.text)
                self.words(inner, depth + 1)
                if kind == "url":
                    span = {"offset": start, "length": units(self.text) - start}
                    self.entities.append({"type": "text_link", "url": text["url"], **span})
            case _:
                raise bad_request(f"can't parse RichText: {text}")
