"""The scores of a counter on one split."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ovpipe.pipeline.counting.clips import Clip
from ovpipe.pipeline.counting.density import segment_of
from ovpipe.pipeline.counting.naming import BoutLabeller
from ovpipe.pipeline.counting.records import Count
from ovpipe.pipeline.counting.rhythm import ENCODER, LEAST_FPS, count_rhythms
from ovpipe.pipeline.counting.wrong_texts import draw_wrong_text
from ovpipe.pipeline.datasets import Annotation
from ovpipe.pipeline.scoring.counting import Answer, Estimate, always, best_constant, score_counts, tabulate
from ovpipe.pipeline.scoring.tables import too_few
from ovpipe.pipeline.storage import Store
from ovpipe.pipeline.storage.rows import Rows

if TYPE_CHECKING:
    from ovpipe.pipeline.counting.trained import TrainedCounter

NO_TEXT, RIGHT_TEXT, WRONG_TEXT, UNTRAINED = ROWS = ("video", "text", "mismatched text", "untrained")

CountTexts = Callable[[Clip, Count, Sequence[str]], list[Count]]
"""From a clip, its count with no text, and texts, to the count of each text asked alone."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CounterScores:
    dataset: str
    split: str
    clips: int
    without_features: int
    """These are scored as a count of 0."""
    disputed: int
    """Clips that are left out, as none of their raters agree."""
    rows: dict[str, dict[str, Estimate]]
    trained_on: int = 0
    """Clips that the counter was trained on."""

    legend: ClassVar = (
        "video: no text. text: the clip's own. mismatched text: another's, for which 0 is right. "
        "untrained: `ovpipe count`'s method on the same features. always: the best constant guess.\n"
        "MAE is relative to the true count. "
        "OBOE and OBZE are the shares that are off by more than one and by more than zero. "
        "In brackets: 95% intervals."
    )

    @property
    def heading(self) -> str:
        lines = [f"{self.dataset}, {self.split} split. Clips: {self.clips:,}."]
        if self.without_features:
            lines.append(f"Clips without features, which count as 0: {self.without_features:,}.")
        if self.disputed:
            lines.append(f"Left out as their raters disagree: {self.disputed:,}.")
        if self.trained_on:
            lines.append(f"Clips that it was trained on: {self.trained_on:,}.")
        return " ".join(lines + too_few(self.clips))

    def warn(self) -> None:
        if self.trained_on:
            logger.warning(
                "The counter was trained on %d of these %d clips, so its scores flatter it.",
                *(self.trained_on, self.clips),
            )
        if NO_TEXT not in self.rows:
            return
        errors = {name: row["MAE"].value for name, row in self.rows.items() if name != WRONG_TEXT}
        # Where two things repeat at once, only the row with texts has one right answer.
        own = min(errors.pop(NO_TEXT), errors.pop(RIGHT_TEXT, np.inf))
        best = min(errors, key=errors.__getitem__)
        if errors[best] < own:
            advice = "Count with no --checkpoint, or train" if best == UNTRAINED else "Train"
            logger.warning(
                "Training lost: its MAE is %.3f, against %.3f for %r. %s on more clips.",
                *(own, errors[best], best, advice),
            )

    def describe(self) -> str:
        return "\n".join([self.heading, tabulate(self.rows), self.legend])


def answer_clips(
    store: Store, clips: Sequence[Clip], counter: TrainedCounter | None, device: str | None
) -> dict[str, list[Answer]]:
    """Each row's answers, one for each agreed rating. With no counter, texts go to the untrained one."""
    if store.feature_set.fps < LEAST_FPS:
        logger.warning(
            "At %g rows a second, the untrained row misses quick repetitions. `ovpipe count` uses %s.",
            *(store.feature_set.fps, ENCODER),
        )
    learned = counter is not None and counter.knows_text
    count_texts = _by_network(store, counter) if counter and learned else _by_looks(store, clips, device)
    rng = np.random.default_rng(0)
    answers: dict[str, list[Answer]] = defaultdict(list)
    for clip in clips:
        wrong = draw_wrong_text([clip], clips, rng) if clip.record else None
        for row, answer in _answer(clip, counter, count_texts, wrong):
            answers[row].append(answer)
    return {row: answers[row] for row in ROWS if row in answers}


def score_answers(answers: dict[str, list[Answer]], clips: Sequence[Clip]) -> dict[str, dict[str, Estimate]]:
    """With a last row for the best constant, whose segment is the whole clip."""
    guess = best_constant(answers[UNTRAINED])
    whole = {clip.video.id: (0.0, clip.duration) for clip in clips}
    guesses = [replace(answer, predicted_segment=whole[answer.video]) for answer in answers[UNTRAINED]]
    rows = {**answers, f"always {guess}": always(guess, guesses)}
    return {name: score_counts(row) for name, row in rows.items()}


def _by_network(store: Store, counter: TrainedCounter) -> CountTexts:
    from ovpipe.pipeline.counting.descriptions import embed_descriptions  # It imports torch.

    embeddings = embed_descriptions(store, counter.recipe.text_model, counter.device)
    return lambda clip, _, texts: counter.count(clip.read(), [embeddings[text] for text in texts])


def _by_looks(store: Store, clips: Sequence[Clip], device: str | None) -> CountTexts | None:
    """SigLIP names the bouts, as in `ovpipe count`. That needs the videos themselves."""
    videos = [clip.video for clip in clips if clip.record and clip.descriptions]
    if not videos or not all(video.path and Path(video.path).exists() for video in videos):
        return None
    labeller = BoutLabeller(store=store.root, device=device)
    looks = {video.id: rows for video, rows in labeller.extractor.each(videos) if isinstance(rows, Rows)}

    def count_texts(clip: Clip, count: Count, texts: Sequence[str]) -> list[Count]:
        rows = looks.get(clip.video.id)
        return [labeller.keep_named(count, rows, [text]) if rows else Count() for text in texts]

    return count_texts


def _answer(
    clip: Clip, counter: TrainedCounter | None, count_texts: CountTexts | None, wrong: str | None
) -> Iterator[tuple[str, Answer]]:
    ratings = [rating for rating in clip.ratings if rating.agreed]
    texts = [text for text in {wrong, *(rating.description for rating in ratings)} if text and count_texts]
    untrained = trained = Count()
    by_text = dict.fromkeys(texts, Count())
    if clip.record:
        features = clip.read()
        untrained = trained = count_rhythms(features, clip.fps)
        if counter:
            (trained,) = counter.count(features)
        if count_texts and texts:
            by_text = dict(zip(texts, count_texts(clip, trained, texts), strict=True))
    for rating in ratings:
        bouts = clip.with_other_bouts(rating, same_description=False)
        yield UNTRAINED, _compare(clip, untrained, bouts)
        if counter:
            yield NO_TEXT, _compare(clip, trained, bouts)
        if rating.description in by_text:
            bouts = clip.with_other_bouts(rating, same_description=True)
            yield RIGHT_TEXT, _compare(clip, by_text[rating.description], bouts)
    if wrong in by_text:
        yield WRONG_TEXT, Answer(clip.video.id, by_text[wrong].count, 0)


def _compare(clip: Clip, found: Count, bouts: Sequence[Annotation]) -> Answer:
    true = sum(bout.count or 0 for bout in bouts)
    return Answer(
        clip.video.id,
        found.count,
        true,
        predicted_segment=(found.bouts[0].start, found.bouts[0].end) if found.bouts else None,
        true_segment=segment_of(bouts[0], clip.duration) if true else None,
        description=bouts[0].description,
    )
