"""The real Whisper, on speech from espeak-ng. docs/voice.md says what it needs."""

import asyncio
import io
import os
import subprocess
import wave
from importlib.util import find_spec

import pytest

from selfwright_bot.base.errors import CannotStart, Refused
from selfwright_bot.base.settings import Settings
from selfwright_bot.voice import transcriber
from selfwright_bot.voice.transcriber import transcriber_of

MODEL = os.environ.get("WHISPER_MODEL")
real = pytest.mark.skipif(
    not (MODEL and find_spec("faster_whisper")), reason="needs the extra voice, and WHISPER_MODEL"
)


def transcribe(audio, model=MODEL):
    return transcriber_of(Settings(transcribe=f"local:{model}"))(audio)


def silence(seconds):
    with wave.open(audio := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16000 * seconds))
    return audio.getvalue()


def spoken(words, container, codec):
    import av

    speech = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words])
    with (
        av.open(io.BytesIO(speech)) as source,
        av.open(audio := io.BytesIO(), "w", container) as to,
    ):
        stream = to.add_stream(codec, rate=48000)
        for frame in (*source.decode(audio=0), None):
            to.mux(stream.encode(frame))
    return audio.getvalue()


def test_without_the_extra_the_start_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(transcriber, "find_spec", lambda name: None)
    with pytest.raises(CannotStart, match=r"\[voice\]"):
        transcriber_of(Settings(transcribe="local"))


@real
async def test_it_hears_telegrams_and_slacks_formats_and_makes_nothing_of_silence():
    notes = [
        spoken("What is the weather like today?", "ogg", "libopus"),
        spoken("Please send me the report in the morning.", "mp4", "aac"),
        silence(5),
    ]
    ogg, mp4, nothing = await asyncio.gather(*map(transcribe, notes))
    assert "weather" in ogg and "morning" in mp4 and not nothing


@real
async def test_what_it_refuses(tmp_path, caplog):
    playlist = b"ffconcat version 1.0\nfile quiet.wav\n"
    for audio, said in (b"", "damaged"), (playlist, "damaged"), (silence(601), "over 10 minutes"):
        with pytest.raises(Refused, match=said):
            await transcribe(audio)
    with pytest.raises(Refused, match="has the log"):
        await transcribe(silence(1), model=tmp_path)
    assert "model.bin" in caplog.text
