"""An MCP tool's result, as text and images."""

import base64
import json
import mimetypes
import re
from contextlib import suppress

import mcp_types as mcp

import images
import output
from calls import Block, Content, ToolError
from results import text


def of(result: mcp.CallToolResult) -> Content:
    blocks = [block for part in result.content for block in _blocks(part)]
    data = result.structured_content
    if data is not None and not (blocks and _repeats(data, result)):
        blocks.append(text(json.dumps(data, ensure_ascii=False)))
    if result.is_error:
        raise ToolError(blocks or "The tool failed, and its server did not say why.")
    return blocks


def _blocks(part: mcp.ContentBlock) -> list[Block]:
    if isinstance(part, mcp.TextContent):
        return [text(part.text)]
    if isinstance(part, mcp.ResourceLink):
        return [text(f"[Resource {part.name}: {part.uri}] {part.description or ''}".strip())]
    if not isinstance(part, mcp.EmbeddedResource):
        return [_binary(part.data, part.mime_type)]
    resource = part.resource
    label = text(f"[Resource {resource.uri}]")
    if isinstance(resource, mcp.TextResourceContents):
        return [label, text(resource.text)]
    return [label, _binary(resource.blob, resource.mime_type or "application/octet-stream")]


def _binary(encoded: str, media_type: str) -> Block:
    """An image if the model can take it; otherwise a file, for its other tools."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return text(f"[The server sent {media_type} that is not valid base64.]")
    with suppress(ToolError):
        return images.block(data)
    place = output.save(data, mimetypes.guess_extension(media_type) or ".bin")
    return text(f"[{len(data):,} bytes of {media_type}, which can't be shown, are {place}]")


def _repeats(data: object, result: mcp.CallToolResult) -> bool:
    """Most servers send their structured content as text too: as JSON, in pieces or in prose."""
    said = _words([part.model_dump(mode="json") for part in result.content])
    for part in result.content:
        if isinstance(part, mcp.TextContent):
            with suppress(ValueError, RecursionError):
                said |= _words(json.loads(part.text))
    return _words(data) <= said


def _words(value: object) -> set[str]:
    """Of its values, and not of its keys."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return {word for each in value for word in _words(each)}
    return set() if value is None else set(re.findall(r"\w+(?:\.\d+)?", str(value).lower()))
