"""The Messages API as Bedrock, Vertex and Foundry serve it, each by its own documentation."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import parse_qs, quote

from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.standins import model_rules as rules
from tests.standins.model import ModelStandIn
from tests.standins.model_rules import require


async def _body(http, *absent):
    """Both clouds take the model from the path, and the API's version from the body."""
    require(http.content_type == "application/json", "content-type: not JSON")
    body = json.loads(await http.read())
    require(body.pop("anthropic_version", None), "anthropic_version: Field required")
    for name in absent:
        require(name not in body, f"{name}: Extra inputs are not permitted")
    return body


class BedrockStandIn(ModelStandIn):
    def __init__(self):
        super().__init__()
        self.app.router.add_post("/model/{id}/invoke-with-response-stream", self._messages)

    @property
    def settings(self):
        return {
            "SELFWRIGHT_MODEL": "bedrock:us.anthropic.claude-sonnet-5-5",
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "STANDIN",
            "AWS_SECRET_ACCESS_KEY": self.key,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    async def _read(self, http):
        signed = _is_signed(http, await http.read(), self.key)
        require(signed, "The security token included in the request is invalid.", 403)
        model = http.match_info["id"].rpartition("anthropic.")[2]
        return await _body(http, "model", "stream") | {"model": model, "stream": True}

    async def _open(self, http):
        return await super()._open(http, "application/vnd.amazon.eventstream")

    async def _send(self, response, event):
        if event["type"] == "error":
            headers = {":message-type": "exception", ":exception-type": "throttlingException"}
            payload = {"message": "Too many requests, please wait before trying again."}
        else:
            headers = {":message-type": "event", ":event-type": "chunk"}
            payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
        await response.write(_frame(headers | {":content-type": "application/json"}, payload))

    def _refuse(self, status, message, details=None):
        super()._refuse(status, message)
        said = "Input is too long for requested model." if "too long" in message else message
        return web.json_response({"message": said}, status=status)


def _frame(headers, payload):
    named = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(named) + len(data) + 16, len(named))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + named + data
    return message + struct.pack(">I", zlib.crc32(message))


def _is_signed(http, body, secret):
    """Signature Version 4."""
    form = r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    if not (found := re.fullmatch(form, http.headers.get("authorization", ""))):
        return False
    scope, names, signature = found.groups()
    headers = "".join(f"{name}:{http.headers[name]}\n" for name in names.split(";"))
    canonical = ["POST", quote(http.raw_path), "", headers, names, hashlib.sha256(body).hexdigest()]
    hashed = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    text = "\n".join(["AWS4-HMAC-SHA256", http.headers["x-amz-date"], scope, hashed])
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature and scope.endswith("/bedrock/aws4_request")


class VertexStandIn(ModelStandIn):
    """With Google's token endpoint, for a service account whose file is kept in `folder`."""

    def __init__(self, folder):
        super().__init__()
        self._account = folder / "service-account.json"
        models = "/v1/projects/ours/locations/global/publishers/anthropic/models"
        self.app.router.add_post(models + "/{id}:streamRawPredict", self._messages)
        self.app.router.add_post("/token", self._token)

    @property
    def settings(self):
        pem = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {"type": "service_account", "project_id": "ours", "private_key": pem.decode()}
        account |= {"client_email": "bot@ours.example", "token_uri": f"{self.url}/token"}
        self._account.write_text(json.dumps(account))
        return {
            "SELFWRIGHT_MODEL": "vertex:claude-sonnet-5-5",
            "ANTHROPIC_VERTEX_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_VERTEX_PROJECT_ID": "ours",
            "CLOUD_ML_REGION": "global",
            "GOOGLE_APPLICATION_CREDENTIALS": str(self._account),
        }

    async def _token(self, http):
        if "assertion" not in parse_qs(await http.text()):
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"access_token": type(self).key, "expires_in": 3600})

    async def _read(self, http):
        require(http.headers.get("authorization") == f"Bearer {self.key}", "Unauthenticated", 401)
        return await _body(http, "model") | {"model": http.match_info["id"]}


class FoundryStandIn(ModelStandIn):
    def __init__(self):
        super().__init__()
        self.app.router.add_post("/anthropic/v1/messages", self._messages)

    @property
    def settings(self):
        return {
            "SELFWRIGHT_MODEL": "foundry:claude-sonnet-5-5",
            "ANTHROPIC_FOUNDRY_BASE_URL": f"{self.url}/anthropic",
            "ANTHROPIC_FOUNDRY_API_KEY": self.key,
        }

    async def _read(self, http):
        require(http.path.startswith("/anthropic/"), "Resource not found", 404)
        return rules.read(http.headers, await http.read(), self.key)
