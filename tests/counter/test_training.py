from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ovpipe.errors import InputError
from ovpipe.pipeline import extract_features
from ovpipe.pipeline.commands.count import count_repetitions
from ovpipe.pipeline.commands.eval_counter import evaluate_counter
from ovpipe.pipeline.commands.train_counter import train_counter
from ovpipe.pipeline.counting import batches, descriptions, examples
from ovpipe.pipeline.counting.clips import Clip, counted_clips
from ovpipe.pipeline.counting.evaluation import CounterScores
from ovpipe.pipeline.counting.recipe import CounterRecipe
from ovpipe.pipeline.counting.rhythm import count_rhythms
from ovpipe.pipeline.counting.trained import TrainedCounter, open_counter
from ovpipe.pipeline.counting.wrong_texts import may_describe
from ovpipe.pipeline.datasets import Annotation, Dataset, Video
from ovpipe.pipeline.demo.shapes import FPS, render_counting_set
from ovpipe.pipeline.scoring.counting import Estimate
from ovpipe.pipeline.storage import FeatureSet, open_store, save_features
from ovpipe.pipeline.training.recipes import load_recipe

ACTIONS = ("chopping onions", "skipping rope", "waving a flag", "ringing bells")
FORMAT_1 = Path(__file__).with_name("format-1.safetensors")  # Trained on `circling`, at 8 rows a second.
ROWS, RATE = 24, 4.0
TINY = ["model.width=32", "model.mlp_width=32", "model.resampler_layers=1", "sampling.frames_a_second=4"]


def two_actions(rng):
    """Each action has two channels of its own, in which it goes round at its own rate."""
    features, ratings = rng.normal(0, 0.05, (ROWS, len(ACTIONS), 2)), []
    slow = int(rng.integers(2, 4))
    for action, count in zip(rng.permutation(len(ACTIONS)), (slow, slow + 3), strict=False):
        angles = 2 * np.pi * count * np.arange(ROWS) / ROWS
        features[:, action] += np.stack([np.cos(angles), np.sin(angles)], axis=1)
        ratings.append(Annotation(start=0, end=ROWS / RATE, count=count, description=ACTIONS[action]))
    return features.reshape(ROWS, -1), tuple(ratings)


def circling(count, rows=48):
    angles = 2 * np.pi * count * np.arange(rows) / rows
    return np.stack([np.cos(angles), np.sin(angles), np.cos(2 * angles), np.sin(2 * angles)], axis=1)


def save(folder, videos, features, rate=RATE):
    made_by = FeatureSet(
        encoder="planted", weights="0", fps=rate, row_shape=next(iter(features.values())).shape[1:]
    )
    rows = {id: (part.astype(np.float16), np.arange(len(part)) / rate) for id, part in features.items()}
    save_features(folder, Dataset("planted", tuple(videos)), made_by, rows)
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = np.random.default_rng(0)
    clips = {str(number): two_actions(rng) for number in range(80)}
    videos = [
        Video(id, split="test" if int(id) < 20 else "train", annotations=ratings)
        for id, (_, ratings) in clips.items()
    ]
    videos.append(replace(videos[0], id="no features", split="val"))
    return save(tmp_path_factory.mktemp("store"), videos, {id: part for id, (part, _) in clips.items()})


@pytest.fixture(scope="module")
def checkpoint(store, tmp_path_factory):
    changes = [*TINY, "schedule.steps=250"]
    return train_counter(
        store=store, recipe="small", changes=changes, out=tmp_path_factory.mktemp("run")
    ).checkpoint


def test_counts_the_action_that_the_text_names(store, checkpoint, monkeypatch, caplog):
    monkeypatch.delattr(descriptions, "embed_with_bert")  # Training has left the embeddings in the store.
    rows = evaluate_counter(store=store, checkpoint=checkpoint.path).rows
    assert list(rows) == ["video", "text", "mismatched text", "untrained", "always 3"]
    assert rows["text"]["OBOE"].value <= 0.1 < rows["always 3"]["OBOE"].value
    assert rows["mismatched text"]["OBZE"].value <= 0.1
    assert "the untrained row misses quick repetitions" in caplog.text
    assert "Training lost" not in caplog.text


def test_several_texts_each_get_their_count(store, checkpoint):
    video = open_store(store).dataset.videos[0]
    truth = {note.description: note.count for note in video.annotations}
    found = open_counter(checkpoint.path, "cpu").count_texts(
        open_store(store)[video.id].features, list(truth)
    )
    assert replace(found, texts=tuple(truth)).counts == pytest.approx(truth, abs=1)


def test_scoring_the_training_videos_is_warned_of(store, checkpoint, caplog):
    assert evaluate_counter(store=store, checkpoint=checkpoint.path).trained_on == 0
    assert evaluate_counter(store=store, checkpoint=checkpoint.path, split="Training").trained_on == 60
    assert caplog.text.count("was trained on 60 of these 60 clips") == 1


def circles(folder, counts, labels):
    """Eight seconds at 12 rows a second."""
    videos = [Video(id, split="train", annotations=(label,)) for id, label in zip("ab", labels, strict=True)]
    return save(
        folder,
        videos,
        {id: circling(count, 96) * [1, 1, 0.3, 0.3] + 3 for id, count in zip("ab", counts, strict=True)},
        12,
    )


def test_changed_videos_or_labels_are_not_already_trained(tmp_path, caplog):
    def train(name, counts, labels):
        store = circles(tmp_path / name, counts, labels)
        return train_counter(
            store=store, recipe="small", changes=[*TINY, "schedule.steps=1"], out=tmp_path / "run"
        )

    labels = [Annotation(count=4), Annotation(start=0, end=240, count=6)]
    assert (train("first", [4, 6], labels).steps, train("copy", [4, 6], labels).steps) == (1, 0)
    assert "A label of b, from 0 to 240 s, lies past the end" in caplog.text
    for changed in ("videos", [4, 7], labels), ("labels", [4, 6], labels[::-1]):
        with pytest.raises(InputError, match="--restart"):
            train(*changed)


def test_training_starts_from_the_untrained_count_and_eval_says_when_it_lost(tmp_path, caplog):
    def train(labels, steps):
        store = circles(tmp_path / str(steps), [4, 6], [Annotation(count=count) for count in labels])
        changes = [*TINY, f"schedule.steps={steps}", "schedule.batch_size=4", "sampling.synthetic_share=0"]
        return train_counter(store=store, recipe="small", changes=changes, out=store / "run").checkpoint.path

    fresh, misled = train([4, 6], 1), train([0, 0], 40)
    features = circling(5, 60) * [1, 1, 0.3, 0.3] + 3
    (count,) = open_counter(fresh, "cpu").count(features)
    assert count.repetitions == pytest.approx(count_rhythms(features, 12).repetitions, abs=0.1)
    assert count.bouts[0].confidence > 0.5
    rows = evaluate_counter(store=tmp_path / "1", checkpoint=misled, split="train").rows
    assert rows["video"]["MAE"].value > rows["untrained"]["MAE"].value == 0
    assert "Training lost" in caplog.text
    alone = evaluate_counter(store=tmp_path / "1", untrained=True, split="train").rows
    assert alone == {name: rows[name] for name in ("untrained", "always 4")}


@pytest.mark.parametrize(("rows", "period", "stride"), [(48, 24, 1), (192, 12, 1), (192, 24, 2)])
def test_only_a_slow_rhythm_in_a_long_video_is_counted_at_a_stride(rows, period, stride):
    counter = open_counter(FORMAT_1, "cpu")
    (count,) = counter.count(circling(rows / period, rows))
    assert (count.count, count.density.fps) == (rows / period, 8 / stride)


def test_a_format_1_checkpoint_counts_as_it_did():
    (count,) = open_counter(FORMAT_1, "cpu").count(circling(4))
    assert count.repetitions == pytest.approx([0.749, 2.28, 3.741, 5.227], abs=0.002)


def test_pretraining_needs_no_labels_and_is_made_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    render_counting_set("shapes", clips=1).unlink()
    (tmp_path / "shapes" / "empty.mp4").touch()
    changes = [*TINY, "pretraining.clips=4", "pretraining.steps=2", "sampling.window_seconds=2"]
    run = train_counter(pretrain="shapes", fps=10, recipe="small", changes=changes)
    (made,) = tmp_path.glob("runs/pretraining-*/store")
    assert (run.steps, len(open_store(made))) == (2, 2)
    assert count_repetitions("shapes/0000.mp4", checkpoint=run.checkpoint.path).results["0000"].seconds == 6
    assert train_counter(pretrain="shapes", fps=10, recipe="small", changes=changes).steps == 0


def test_training_that_wins_only_with_texts_has_not_lost(caplog):
    errors = {"video": 0.7, "text": 0.2, "mismatched text": 0.0, "untrained": 0.8, "always 3": 0.5}
    rows = {name: {"MAE": Estimate(error, error, error)} for name, error in errors.items()}
    CounterScores("shapes", "test", clips=20, without_features=0, disputed=0, rows=rows).warn()
    assert "Training lost" not in caplog.text


def test_a_clip_without_features_is_scored_as_missed(store, checkpoint):
    scores = evaluate_counter(store=store, checkpoint=checkpoint.path, split="val")
    assert (scores.without_features, scores.rows["text"]["MAE"].value) == (1, 1)
    assert "Clips without features, which count as 0: 1." in scores.describe()


@pytest.mark.parametrize("rows", [1, 23, 24, 25, 36, 250])
def test_overlapping_windows_count_each_frame_once(checkpoint, rows):
    counter = TrainedCounter(checkpoint, torch.device("cpu"))
    torch.nn.init.zeros_(counter.model.head[1].weight)
    torch.nn.init.ones_(counter.model.head[1].bias)
    np.testing.assert_allclose(
        counter.densities(np.zeros((rows, 1, 8)), examples.NO_CYCLES, [None]), np.full((1, rows), 0.1)
    )


def test_mistakes_are_named(store, checkpoint, tmp_path):
    with pytest.raises(InputError, match="The splits here are: test, train, val"):
        evaluate_counter(store=store, checkpoint=checkpoint.path, split="later")
    (tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match="imported features"):
        count_repetitions(tmp_path / "a.mp4", checkpoint=checkpoint.path)
    with pytest.raises(InputError, match="--text is empty"):
        count_repetitions(tmp_path / "a.mp4", text=" ")
    with pytest.raises(InputError, match="has no counts"):
        train_counter(store=save(tmp_path / "store", [Video("a")], {"a": np.ones((4, 2))}))


@pytest.mark.parametrize("recipe", ["paper", "small"])
def test_grids_of_any_length_train_with_counts_alone(tmp_path, recipe):
    features = {str(rows): np.random.default_rng(0).normal(size=(rows, 2, 2, 6)) for rows in (1, 9, 130)}
    videos = [Video(id, split="train", annotations=(Annotation(count=int(id) // 9),)) for id in features]
    changes = [*TINY, "model.heads=2", "schedule.steps=3", "schedule.batch_size=8"]
    store = save(tmp_path / "store", videos, features)
    run = train_counter(store=store, recipe=recipe, changes=changes, out=tmp_path / "run")
    assert (
        next(iter(evaluate_counter(store=store, checkpoint=run.checkpoint.path, split="train").rows))
        == "video"
    )


def test_streamed_batches_equal_held_ones_and_sum_to_their_counts(store, monkeypatch):
    features, recipe = open_store(store), load_recipe(CounterRecipe, "counter", "small")
    embeddings = descriptions.embed_descriptions(features, recipe.text_model, torch.device("cpu"))

    def draw():
        source = batches.Batches(
            counted_clips(features, "train"), [], 0, embeddings, recipe, features.feature_set
        )
        source.prepare()
        return source.draw(0, np.random.default_rng(0))

    held = draw()
    monkeypatch.setattr(examples, "HELD_BYTES", 0)
    torch.testing.assert_close(draw(), held)
    torch.testing.assert_close(held.density.sum(dim=1), held.density.sum(dim=1).round())


def clip(path, *ratings):
    return Clip(Video(path, path), ratings, None, RATE)


def test_a_wrong_text_is_neither_a_rewording_nor_from_the_same_file():
    onion = clip("a.mp4", Annotation(count=3, description="A man cuts an onion"))
    assert may_describe("person cutting onions", clip("b.mp4"), onion)
    assert may_describe("stirring soup", clip("a.mp4"), onion)
    assert not may_describe("a man cuts paper", clip("b.mp4"), onion)


def test_later_bouts_add_up_but_second_opinions_do_not():
    first, opinion = Annotation(None, 0, 4, 3, "squats"), Annotation(None, 1, 4, 4, "squats")
    later, other = Annotation(None, 5, 7, 2, "squats"), Annotation(None, 8, 9, 2, "claps")
    both = clip("a.mp4", first, opinion, later, other, Annotation(None, 9, 10, 2, "squats", agreed=False))
    assert both.with_other_bouts(later, same_description=True) == [first, later]
    assert both.with_other_bouts(opinion, same_description=False) == [opinion, later, other]


def test_a_checkpoint_counts_a_file_as_it_counts_its_stored_features(tmp_path):
    labels = render_counting_set(tmp_path / "shapes", clips=2)
    extract_features(labels, store=tmp_path / "store", encoder="resnet", fps=FPS)
    changes = [*TINY, "schedule.steps=30", "schedule.batch_size=4"]
    run = train_counter(store=tmp_path / "store", recipe="small", changes=changes, out=tmp_path / "run")
    found = count_repetitions(labels.with_name("0000.mp4"), checkpoint=tmp_path / "run").results["0000"]
    (expected,) = TrainedCounter(run.checkpoint, torch.device("cpu")).count(
        open_store(tmp_path / "store")["0000"].features
    )
    assert found.count > 0
    assert found.repetitions == pytest.approx(expected.repetitions, abs=0.02)


def test_labels_lie_on_the_rows_of_a_video_that_was_imported_at_its_own_rate(tmp_path):
    made_by = FeatureSet(encoder="i3d", weights="0", fps=7.5, row_shape=(4,))
    video = Video("pal", split="train", annotations=(Annotation(start=2.5, end=6.5, count=4),))
    rows = {"pal": (circling(4), 0.5 + np.arange(48) / 6.25)}
    save_features(tmp_path, Dataset("set", (video,)), made_by, rows)
    (clip,) = counted_clips(open_store(tmp_path), "train")
    rating = clip.on_row_clock(clip.ratings[0])
    assert (rating.start * clip.fps, rating.end * clip.fps) == pytest.approx((12.5, 37.5))


def test_a_trained_counters_bout_ends_at_a_cut(tmp_path):
    store = circles(tmp_path, [4, 6], [Annotation(count=4), Annotation(count=6)])
    run = train_counter(store=store, recipe="small", changes=[*TINY, "schedule.steps=1"], out=store / "run")
    shots = [circling(5, 60) * [1, 1, 0.3, 0.3] + 9 * np.eye(4)[scene] for scene in (2, 3)]
    found = open_counter(run.checkpoint.path, "cpu").count_texts(np.concatenate(shots), ())
    assert [(bout.count, round(bout.end)) for bout in found.bouts] == [(5, 5), (5, 10)]
