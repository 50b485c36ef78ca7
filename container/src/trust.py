"""Has programs trust the proxy's certificate authority, from the moment that the bot lends it.

It does so only for an agent that has a host with headers or methods.
"""

import os
import threading
import zlib
from contextlib import suppress
from pathlib import Path

_SYSTEM = "/etc/ssl/certs/ca-certificates.crt"
_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)
_OPERATORS = [os.environ[name] for name in _VARIABLES if name in os.environ]
_LENT = Path(os.environ.get("SELFWRIGHT_LINK", "/run/link"), "proxy-ca.crt")
_writing = threading.Lock()


def refresh() -> str:
    """Call it before starting a program. Returns the bundle's path, or "" while there is none."""
    with _writing, suppress(OSError):  # Nothing is lent, or there is no room for now.
        lent = _LENT.read_bytes()
        name = f".ca-bundle-{zlib.crc32(lent):x}.crt"
        bundle = Path(os.environ.get("TMPDIR", "/tmp"), name)
        if not bundle.exists():
            files = [Path(each) for each in dict.fromkeys([_SYSTEM, *_OPERATORS])]
            others = [file.read_bytes() for file in files if file.is_file()]
            scratch = bundle.with_suffix(".new")
            scratch.write_bytes(b"\n".join([*others, lent]))
            scratch.replace(bundle)
        os.environ.update(dict.fromkeys(_VARIABLES, str(bundle)))
        return str(bundle)
    return ""
