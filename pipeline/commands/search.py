"""`ovpipe search`: the moments of a store that look most like a text, or like examples."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ovpipe.arguments import as_list
from ovpipe.errors import InputError
from ovpipe.pipeline.reports.findings import Finding
from ovpipe.pipeline.reports.outputs import Outputs
from ovpipe.pipeline.search.moments import Moments
from ovpipe.pipeline.search.query import Query
from ovpipe.pipeline.search.stores import SearchableStore
from ovpipe.pipeline.storage import DEFAULT_STORE

MAX_TOP = 10_000


def search_store(
    text: str | None = None,
    *,
    like: Sequence[str | Path] | str | Path = (),
    top: int = 10,
    store: Path | str = DEFAULT_STORE,
    dataset: str | None = None,
    encoder: str | None = None,
    fps: float | None = None,
    whole_frames: bool | None = None,
    out: str | Path | None = None,
    clips: str | Path | None = None,
    report: str | Path | None = None,
    device: str | None = None,
) -> Moments:
    """Search every dataset that has CLIP features. `like` takes images, videos or VIDEO@START-END."""
    query = Query((text or "").strip(), [str(each) for each in as_list(like)])
    if not 1 <= top <= MAX_TOP:
        raise InputError(f"--top can be 1 to {MAX_TOP:,}, not {top}.")
    searchable = SearchableStore(store, dataset=dataset, encoder=encoder, fps=fps)
    outputs_for = partial(Outputs, out=out, clips=clips, report=report)
    outputs_for([])  # Refuses a bad place now. The videos are known only after the search.

    vector = query.embed(searchable.feature_set, searchable.root, device)
    moments = searchable.search(vector, top, whole_frames=whole_frames, device=device)
    if out is None and clips is None and report is None:
        return Moments(moments)

    hits = list(zip(searchable.videos_of(moments), moments, strict=True))
    outputs = outputs_for(list({video.id: video for video, _ in hits}.values()))
    if outputs.report:
        from ovpipe.pipeline.reports.search import write_hits

        write_hits(outputs.report, hits, query=query.label)
    findings = (Finding(video, query.label, hit.start, hit.end, hit.score) for video, hit in hits)
    return Moments(moments, outputs.write(findings))
