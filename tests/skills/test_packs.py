"""What a git server sends may be damaged, or unpack to any size."""

import hashlib
import struct
import zlib

import pytest

from selfwright_bot.base.compute import SMALL, compute
from selfwright_bot.base.errors import Refused
from selfwright_bot.skills.folders import from_pack

pytestmark = pytest.mark.slow
HEAD = b"PACK" + struct.pack(">II", 2, 1)


async def test_a_pack_that_is_cut_short_is_refused():
    with pytest.raises(Refused, match="damaged or cut short"):
        await compute(from_pack, HEAD, "a" * 40, "", size=SMALL + 1)


async def test_a_small_pack_of_a_huge_file_is_refused():
    packer, zeros = zlib.compressobj(1), bytes(2**20)
    piece = packer.compress(zeros) + packer.flush(zlib.Z_FULL_FLUSH)
    again = packer.compress(zeros) + packer.flush(zlib.Z_FULL_FLUSH)
    blob_of_a_gigabyte = b"\xb0\x80\x80\x80\x20"
    pack = HEAD + blob_of_a_gigabyte + piece + again * 1023
    with pytest.raises(Refused, match="too large to unpack"):
        await compute(from_pack, pack + hashlib.sha1(pack).digest(), "a" * 40, "", size=len(pack))
