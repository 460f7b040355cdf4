"""Where a report goes. It is checked before the slow work, so that a slip costs nothing."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ovpipe.errors import InputError

SUFFIXES = (".html", ".htm")


def check_destination(report: str | Path, *, spare: Iterable[str | Path | None] = ()) -> Path:
    """Make the report's folder. Refuse a file that cannot be written, or one of those to `spare`."""
    path = Path(report).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--report writes a web page, so give it a name that ends in .html, not {report}.")
    if os.path.realpath(path) in (os.path.realpath(other) for other in spare if other):
        raise InputError(f"--report would overwrite {report}, which this command uses. Choose another name.")
    try:
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"{report} is not a file that can be replaced. Give --report another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {report}: {error.strerror}. Give --report another place.") from error
    return path
