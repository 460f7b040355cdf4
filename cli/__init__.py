"""The `ovpipe` command: parse, call one function, print."""

import atexit
import errno
import gc
import logging
import sys
from contextlib import redirect_stdout
from typing import Any, TextIO

# Each of these adds its commands to the app.
from ovpipe.cli import counting, demo, detection, features, importing, scoring, search, store  # noqa: F401
from ovpipe.cli.app import UNUSABLE_INPUT, app
from ovpipe.errors import InputError

OBJECTS_A_COLLECTION = 10_000
# Names and labels come from files. Raw, these characters could recolour, rewrite or retitle a terminal.
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


class _AsText:
    """A stream that spells out control characters, and whatever its encoding lacks."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = self._stream.encoding
        self._stream.write(
            str.translate(text, _ESCAPES).encode(encoding, "backslashreplace").decode(encoding)
        )
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The stream is looked up each time, since a progress bar replaces it.
        print(self.format(record), file=_AsText(sys.stderr))


def main() -> None:
    # Python would search the many lasting objects of torch for cycles, as they load and again at exit.
    gc.set_threshold(OBJECTS_A_COLLECTION)
    atexit.register(gc.freeze)
    logger = logging.getLogger("ovpipe")
    logger.handlers, logger.propagate = [_ToStderr()], False
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(_AsText(sys.stdout)):
            app()
    except (InputError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = ". Free some space and run the command again. What is stored is kept." if full else ""
        print(f"Error: {error}{advice}", file=_AsText(sys.stderr))
        sys.exit(UNUSABLE_INPUT)
