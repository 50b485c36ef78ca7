"""The two ways to transcribe, and which one the settings mean."""

import asyncio
import json
import logging
import os
import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.util import find_spec

from pydantic import BaseModel

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.http import Service
from selfwright_bot.base.settings import Settings
from selfwright_bot.model.connect import openai_access
from selfwright_bot.services.child import inherited_environment

log = logging.getLogger(__name__)

LARGEST_NOTE = 25_000_000  # OpenAI's limit.
_ENDPOINT_SECONDS = 300
_LOCAL_SECONDS = 900  # The first note also waits for the model's download.
_FORMATS = {
    rb"OggS": "ogg",
    rb"\x1aE\xdf\xa3": "webm",
    rb"ID3|\xff[\xe0-\xff]": "mp3",
    rb"RIFF": "wav",
    rb"fLaC": "flac",
}

Transcribe = Callable[[bytes], Awaitable[str]]  # May raise `Refused`.


def transcriber_of(settings: Settings) -> Transcribe:
    kind, _, model = (settings.transcribe or "").partition(":")
    if kind == "local":
        if not find_spec("faster_whisper"):
            raise CannotStart(
                "SELFWRIGHT_TRANSCRIBE is local, which needs an extra. In Selfwright's folder, "
                "run: .venv/bin/pip install -c constraints.txt -e '.[voice]'"
            )
        return Local(model or "small").transcribe
    if kind == "openai":
        key, url = openai_access("SELFWRIGHT_TRANSCRIBE", settings)
        service = Service(
            "The transcription service",
            f"{url.rstrip('/')}/audio/transcriptions",
            "SELFWRIGHT_TRANSCRIBE, OPENAI_API_KEY and OPENAI_BASE_URL",
            _ENDPOINT_SECONDS,
            settings.ca_bundle,
            {"Authorization": f"Bearer {key}"},
        )
        return partial(_at_endpoint, service, model or "whisper-1")
    return no_transcriber


async def no_transcriber(audio: bytes) -> str:
    raise Refused(
        "Please write it instead, or ask whoever runs Selfwright to set SELFWRIGHT_TRANSCRIBE."
    )


class _Transcription(BaseModel):
    text: str


async def _at_endpoint(service: Service, model: str, audio: bytes) -> str:
    if len(audio) > LARGEST_NOTE:
        raise Refused(f"It is over {LARGEST_NOTE // 10**6} MB. Please send it in parts.")
    # The server tells the format by the name, and a note's own misleads: Slack's .webm may be MP4.
    suffix = next((suffix for start, suffix in _FORMATS.items() if re.match(start, audio)), "m4a")
    form = {"data": {"model": model}, "files": {"file": (f"voice.{suffix}", audio)}}
    return (await service.ask(_Transcription, "POST", **form)).text


class Local:
    """A process for each note, so that the model takes no memory in between."""

    def __init__(self, model: str) -> None:
        self._arguments = ["-P", "-m", "selfwright_bot.voice.whisper", model, str(_LOCAL_SECONDS)]
        self._one_at_a_time = asyncio.Lock()

    async def transcribe(self, audio: bytes) -> str:
        hub = {name: value for name, value in os.environ.items() if name.startswith("HF_")}
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *self._arguments,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=inherited_environment() | hub,
                start_new_session=True,  # Ctrl-C is for the bot, which then ends this.
            )
            try:
                answer, complaints = await process.communicate(audio)
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        if process.returncode:
            last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2][:300]
            log.warning("Whisper ended with status %s. %s", process.returncode, last_words)
            raise Refused("Whisper failed or took too long. Whoever runs Selfwright has the log.")
        outcome = json.loads(answer)
        if "refusal" in outcome:
            raise Refused(outcome["refusal"])
        return str(outcome["text"])
