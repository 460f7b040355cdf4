"""Where results go. A place is checked before the slow work, so that a slip costs nothing."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from ovpipe.arguments import user_path
from ovpipe.errors import InputError

PAGE_SUFFIXES = (".html", ".htm")
PAGE_SIGNATURE = " · ovpipe</title>"
PREDICTIONS_OPENING = '{"results": {'
MOST_CHARACTERS_READ = 50_000_000


def check_destination(report: str | Path, *, in_use: Iterable[str | Path | None] = ()) -> Path:
    """The path for a page, with its folder made. `in_use` are the command's other files."""
    path = user_path(report)
    if path.suffix.lower() not in PAGE_SUFFIXES:
        raise InputError(f"--report writes a web page, so give it a name that ends in .html, not {report}.")
    check_unused(path, "--report", in_use)
    check_replaceable(path, "--report", lambda text: PAGE_SIGNATURE in text)
    check_folder(path.parent, "--report")
    return path


def check_predictions(predictions: str | Path) -> Path:
    """The path for detections in JSON, with its folder made."""
    path = user_path(predictions)
    check_replaceable(path, "--predictions", lambda text: text.startswith(PREDICTIONS_OPENING))
    check_folder(path.parent, "--predictions")
    return path


def check_unused(path: Path, option: str, in_use: Iterable[str | Path | None]) -> None:
    if os.path.realpath(path) in (os.path.realpath(user_path(other)) for other in in_use if other):
        raise InputError(f"{option} would overwrite {path}, which this command uses. Choose another name.")


def check_replaceable(path: Path, option: str, is_earlier_result: Callable[[str], bool]) -> None:
    """A file that is there already must be empty, or hold text that `is_earlier_result` accepts."""
    if not os.path.lexists(path):
        return
    if not (path.is_file() and os.access(path, os.R_OK | os.W_OK)):
        raise InputError(f"{path} is not a file that can be replaced. Give {option} another name.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MOST_CHARACTERS_READ)
    if text and not is_earlier_result(text):
        raise InputError(
            f"{option} would overwrite {path}, which is not an earlier result of ovpipe. "
            "Choose another name, or remove the file."
        )


def check_folder(folder: Path, option: str) -> None:
    """Make the folder, and refuse one that cannot be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write in {folder}: {cause}. Give {option} another place.") from error
