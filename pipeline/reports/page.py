"""Fill a template, and write it as one file."""

import logging
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from ovpipe.pipeline.storage.files import write_atomically

logger = logging.getLogger(__name__)

MOST_PLAYERS = 24
MOST_LISTED = 1000


def write_page(path: Path, template: str, **content: object) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clock": clock, "counted": counted}
    environment.globals |= {"most_listed": MOST_LISTED}
    page = environment.get_template(template).render(content, plotly=get_plotlyjs())
    write_atomically(path, page.encode(errors="backslashreplace"))  # File names need not be UTF-8.
    logger.info("The report is %s", path)


def clock(seconds: float) -> str:
    """As a player shows it, to a tenth: 1:05.3 or 1:01:05.3."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    lead = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{lead}:{tenths / 10:04.1f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
