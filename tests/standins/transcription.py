"""OpenAI's transcriptions API. What follows the container's first bytes counts as the speech."""

from aiohttp import web

from tests.standins.server import StandIn

OGG, MP4, WEBM, MP3 = b"OggS", b"\0\0\0\x18ftyp", b"\x1aE\xdf\xa3", b"ID3"
_STARTS = {"ogg": OGG, "oga": OGG, "m4a": MP4, "mp4": MP4, "webm": WEBM, "mp3": MP3, "wav": b"RIFF"}


class TranscriptionStandIn(StandIn):
    key = "sk-stand-in-a90c"

    def __init__(self):
        super().__init__()
        self.heard = []
        self.app.router.add_post("/v1/audio/transcriptions", self._transcribe)

    @property
    def settings(self):
        return {
            "SELFWRIGHT_TRANSCRIBE": "openai",
            "OPENAI_API_KEY": self.key,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }

    async def _transcribe(self, http):
        if (given := http.headers.get("Authorization")) != f"Bearer {self.key}":
            return _error(401, f"Incorrect API key provided: {given}")
        form = await http.post()
        if form.get("model") not in ("whisper-1", "gpt-4o-transcribe"):
            return _error(404, "The model does not exist")
        audio, start = form["file"].file.read(), _STARTS.get(form["file"].filename.split(".")[-1])
        if not (start and audio.startswith(start)):
            return _error(400, "Invalid file format.")
        self.heard.append(audio)
        text = "" if start == b"RIFF" else audio.removeprefix(start).decode()
        return web.json_response({"text": text, "usage": {"type": "duration", "seconds": 2}})


def _error(status, message):
    error = {"message": message, "type": "invalid_request_error"}
    return web.json_response({"error": error}, status=status)
