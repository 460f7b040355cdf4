"""The OVR paper's two filters for clips worth labelling. Both aim at recall, since raters come next."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.pipeline.counting import rhythm
from ovpipe.pipeline.datasets import as_number, gather_videos, parse_json, read_text
from ovpipe.pipeline.extraction import Extractor, Failure

FLAN_T5 = "google/flan-t5-large"  # The base size does no better than chance at this question.
PROMPTS = {
    "default": "{}. Does this action involve a repetitive back-and-forth motion? Answer yes or no.",
    "paper": "Narration: {}. Q: Does the action described in above narration require any repeating motion? "
    "If the action is walking say no. A:",
}
CLIP_SECONDS = 10.0
CLIP_THRESHOLD = 0.05

Prompt = Literal["default", "paper"]


@dataclass(frozen=True)
class Narration:
    text: str
    video: str | None = None
    seconds: float | None = None
    score: float = 0.0
    """The chance that the language model answers yes."""


@dataclass(frozen=True)
class ClipCandidates:
    scores: dict[str, float]
    """Of the videos that reach the threshold, by id."""
    failures: list[Failure]


def filter_narrations(
    path: Path | str,
    *,
    threshold: float = 0.5,
    model: str = FLAN_T5,
    prompt: Prompt = "default",
    device: str | None = None,
) -> list[Narration]:
    """The narrations that suggest a repeating motion. Of those whose clips overlap, the first is kept."""
    narrations = read_narrations(user_path(path))
    texts = sorted({narration.text for narration in narrations})
    scores = dict(zip(texts, score_narrations(texts, model=model, prompt=prompt, device=device), strict=True))
    kept: list[Narration] = []
    for narration in narrations:
        if scores[narration.text] >= threshold and not (kept and _overlap(kept[-1], narration)):
            kept.append(replace(narration, score=scores[narration.text]))
    return kept


def score_narrations(
    texts: Sequence[str], *, model: str = FLAN_T5, prompt: Prompt = "default", device: str | None = None
) -> list[float]:
    from ovpipe.models.counter.language import chance_of_yes
    from ovpipe.models.devices import choose_device

    return chance_of_yes(
        [PROMPTS[prompt].format(text.rstrip(".")) for text in texts], model, choose_device(device)
    ).tolist()


def filter_clips(
    sources: Sequence[str | Path] | str | Path,
    *,
    threshold: float = CLIP_THRESHOLD,
    frame_rate: float | None = None,
    device: str | None = None,
) -> ClipCandidates:
    """The videos whose clearest rhythm has at least this much evidence. `ovpipe count` asks for more."""
    scores, failures, videos = {}, [], gather_videos(sources, frame_rate=frame_rate)
    for video, rows in Extractor(rhythm.ENCODER, fps=rhythm.FPS, device=device).each(videos):
        if isinstance(rows, Failure):
            rows.warn()
            failures.append(rows)
        elif (score := rhythm.repetition_score(rows.features)) >= threshold:
            scores[video.id] = score
    return ClipCandidates(dict(sorted(scores.items())), failures)


def read_narrations(path: Path) -> list[Narration]:
    """Ego4D's narration JSON, in order of video and time, or a text file with a narration on each line."""
    content = read_text(path)
    if path.suffix.lower() == ".json":
        try:
            found = sorted(
                _ego4d_narrations(parse_json(content, path)), key=lambda one: (one.video, one.seconds)
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not in the form of Ego4D's narration.json ({error!r}). "
                "For other narrations, give a .txt file with one on each line."
            ) from error
    else:
        found = [Narration(_without_tags(line)) for line in content.splitlines()]
    if narrations := [narration for narration in found if narration.text]:
        return narrations
    raise InputError(f"{path} holds no narrations.")


def _ego4d_narrations(document: dict) -> Iterator[Narration]:
    for video, passes in document.items():
        for name in ("narration_pass_1", "narration_pass_2"):
            for one in passes.get(name, {}).get("narrations", ()):
                yield Narration(_without_tags(one["narration_text"]), video, as_number(one["timestamp_sec"]))


def _without_tags(text: str) -> str:
    """Ego4D marks who acts with #C or #O, and doubt with #unsure."""
    return " ".join(re.sub(r"#(c|o|unsure)\b", "", text, flags=re.IGNORECASE).split())


def _overlap(earlier: Narration, later: Narration) -> bool:
    if earlier.seconds is None or later.seconds is None:
        return False
    return earlier.video == later.video and later.seconds - earlier.seconds < CLIP_SECONDS
