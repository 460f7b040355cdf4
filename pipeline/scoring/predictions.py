"""Reading and writing detections: ActivityNet's JSON, or a table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.documents import Document, as_number, as_text
from ovpipe.pipeline.datasets.tables import Table
from ovpipe.pipeline.scoring.segments import Detection, Segments

COLUMNS = ("video", "label", "start", "end", "score")

Row = tuple[str, str, float, float, float]


def read_predictions(path: Path) -> Segments:
    document = Document(path)
    if isinstance(document.json, dict) and isinstance(document.json.get("results"), dict):
        return Segments.from_rows(_json_rows(document))
    if (table := document.table(*COLUMNS)) is not None:
        return Segments.from_rows(_table_rows(table))
    raise InputError(
        f"{path} holds no predictions. Give a CSV whose header row has the columns {', '.join(COLUMNS)}, "
        'or JSON like {"results": {"VIDEO": [{"label": "diving", "segment": [1.5, 4], "score": 0.9}]}}.'
    )


def predictions_to_json(results: Mapping[str, Sequence[Detection]]) -> dict[str, object]:
    listed = {video: [found.to_json() for found in detections] for video, detections in results.items()}
    return {"results": listed}


def _json_rows(document: Document) -> Iterator[Row]:
    for video, detections in document.json["results"].items():
        with document.record(video):
            for found in detections:
                start, end = found["segment"]
                yield (
                    video,
                    as_text(found["label"]),
                    as_number(start),
                    as_number(end),
                    as_number(found["score"]),
                )


def _table_rows(table: Table) -> Iterator[Row]:
    for row in table:
        yield (
            row.text("video"),
            row.text("label"),
            row.seconds("start"),
            row.seconds("end"),
            row.number("score"),
        )
