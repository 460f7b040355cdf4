"""The counter that needs no training: follow the period in each shot, and count each time that it passes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ovpipe.models.encoders.families import flow
from ovpipe.pipeline.counting.changes import part_at_changes
from ovpipe.pipeline.counting.cycles import align_cycles, join_swings
from ovpipe.pipeline.counting.flicker import steady_light
from ovpipe.pipeline.counting.periodicity import read_periods
from ovpipe.pipeline.counting.records import Bout, Count
from ovpipe.pipeline.counting.rests import moving_rows, part_at_rests
from ovpipe.pipeline.counting.shots import find_shots
from ovpipe.pipeline.counting.sliding import is_sliding
from ovpipe.pipeline.counting.tracking import Track, follow_periods

ENCODER, FPS = flow.NAME, 30
LEAST_FPS = 10  # With fewer rows a second, it misses ordinary repetitions.
FEWEST_REPETITIONS = 2
FAINTEST, SUREST = 0.4, 0.999  # The range of chances that give evidence of a rhythm.
ENOUGH_EVIDENCE = 0.1
EVIDENCE_ROWS = 720  # Sets the scale: being 95% sure for 24 rows is just enough.
NEARLY_COMPLETE = 0.75  # The share of its movement that a last repetition needs.
LONGEST_REST = 2  # In periods. A longer one ends a bout, as does a tempo that is `OTHER_TEMPO` times another.
OTHER_TEMPO = 1.5


def count_rhythms(features: np.ndarray, fps: float = FPS) -> Count:
    """Count in the rows of any encoder. Those of `ENCODER` at `FPS` rows a second work best."""
    looks, maps = flow.looks_and_maps(features)
    return count_in_shots(looks, maps, find_shots(looks, maps), fps)


def count_in_shots(looks: np.ndarray, maps: np.ndarray | None, shots: Sequence[slice], fps: float) -> Count:
    bouts = (
        _count_bout(tracks, rows, fps)
        for tracks, rows in _find_rhythms(looks, maps, shots)
        if _evidence(tracks) >= ENOUGH_EVIDENCE
    )
    unbroken = (part for bout in bouts if bout for part in part_at_rests(bout))
    return Count(tuple(part for bout in unbroken for part in part_at_changes(bout, looks, fps)))


def repetition_score(features: np.ndarray) -> float:
    """The evidence for the clearest rhythm: 0 for none, and 0.1 or more for one that is counted."""
    looks, maps = flow.looks_and_maps(features)
    rhythms = _find_rhythms(looks, maps, find_shots(looks, maps))
    return max((_evidence(tracks) for tracks, _ in rhythms), default=0.0)


def _find_rhythms(
    looks: np.ndarray, maps: np.ndarray | None, shots: Sequence[slice]
) -> Iterator[tuple[list[Track], np.ndarray]]:
    """The tracks of each rhythm, and the numbers in the video of the rows that they were read from."""
    for shot in shots:
        seen, moves = (looks[shot], None) if maps is None else steady_light(looks[shot], maps[shot])
        rows = moving_rows(seen, moves)
        for tracks in _follow_rhythms(seen[rows], None if moves is None else moves[rows]):
            yield tracks, shot.start + rows


def _follow_rhythms(looks: np.ndarray, maps: np.ndarray | None) -> list[list[Track]]:
    groups: list[list[Track]] = []
    for track in follow_periods(*read_periods(looks, maps)):
        if track.cycles < NEARLY_COMPLETE or (maps is None and is_sliding(track, looks)):
            continue
        track = align_cycles(track if maps is None else join_swings(track, maps), looks, maps)
        if groups and _goes_on(groups[-1][-1], track):
            groups[-1].append(track)
        else:
            groups.append([track])
    return groups


def _goes_on(earlier: Track, later: Track) -> bool:
    quicker, slower = sorted([earlier.period, later.period])
    return later.first - earlier.stop <= LONGEST_REST * slower and slower < OTHER_TEMPO * quicker


def _chances(tracks: Sequence[Track]) -> list[float]:
    """That the tracks' count is right, that half of it is, and that twice it is."""
    chances = [(track.chance, track.half_chance, track.double_chance) for track in tracks]
    return np.average(chances, axis=0, weights=[track.cycles for track in tracks]).tolist()


def _evidence(tracks: Sequence[Track]) -> float:
    """It grows with how sure the network is, and for how long. A few footsteps turn up in any footage."""
    repeats, rows = sum(_chances(tracks)), sum(len(track.rates) for track in tracks)
    return 0.0 if repeats < FAINTEST else -math.log(1 - min(repeats, SUREST)) * rows / EVIDENCE_ROWS


def _count_bout(tracks: Sequence[Track], rows: np.ndarray, fps: float) -> Bout | None:
    phases = np.r_[0, np.concatenate([track.rates for track in tracks]).cumsum()]
    times = np.r_[rows[tracks[0].first], *(rows[track.first : track.stop] + 1 for track in tracks)] / fps
    count, half, double = (int(factor * phases[-1] + 1 - NEARLY_COMPLETE) for factor in (1, 0.5, 2))
    if count < FEWEST_REPETITIONS:
        return None
    # The pace is not quite 0 in a rest, so a bout's ends lie a little inside its first and last cycles.
    start, end = np.interp([0.05, min(count, phases[-1] - 0.05)], phases, times)
    middles = np.interp(np.arange(count) + 0.5, phases, times)
    confidence, half_chance, double_chance = _chances(tracks)
    rival_chance, rival = max((half_chance, half), (double_chance, double))
    alternative = rival if rival_chance > confidence / 2 else None
    return Bout(float(start), float(end), tuple(middles.tolist()), confidence, alternative)
