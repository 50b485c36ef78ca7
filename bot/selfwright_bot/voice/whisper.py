"""Transcribes the audio on standard input, and prints JSON. The bot runs it for each note.

Its arguments are the model, and the seconds that it may take.
"""

import io
import json
import os
import signal
import sys
from pathlib import Path

import av
from faster_whisper import WhisperModel, decode_audio

MOST_MINUTES = 10
# FFmpeg also reads playlists, which can name other files and addresses.
_PLAIN_AUDIO = {"format_whitelist": "ogg,matroska,mov,mp3,wav,flac", "protocol_whitelist": "none"}


def hear(audio: bytes, model: str) -> dict[str, str]:
    try:
        if _is_too_long(audio):
            return {"refusal": f"It is over {MOST_MINUTES} minutes long. Please send it in parts."}
        samples = decode_audio(io.BytesIO(audio))
    except (av.FFmpegError, IndexError, ValueError):
        return {"refusal": "It is damaged, or holds no sound. Please record it again."}
    # Left to choose, it picks a graphics card whose libraries may be missing.
    whisper = WhisperModel(str(Path(model).expanduser()), device="cpu", compute_type="int8")
    segments, _ = whisper.transcribe(samples, vad_filter=True)  # Or silence becomes words.
    return {"text": "".join(segment.text for segment in segments)}


def _is_too_long(audio: bytes) -> bool:
    """By its samples, since a header can say anything."""
    seconds = 0.0
    with av.open(io.BytesIO(audio), "r", options=_PLAIN_AUDIO, metadata_errors="ignore") as file:
        for frame in file.decode(audio=0):
            seconds += frame.samples / frame.sample_rate
            if seconds > MOST_MINUTES * 60:
                return True
    return False


if __name__ == "__main__":
    model, seconds = sys.argv[1:]
    os.nice(10)
    signal.alarm(int(seconds))  # It kills, also if the bot has died.
    print(json.dumps(hear(sys.stdin.buffer.read(), model)))
