import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from ovpipe.errors import InputError
from ovpipe.pipeline.commands.benchmark_csp import benchmark_csp
from ovpipe.pipeline.commands.detect import detect_actions
from ovpipe.pipeline.commands.eval_csp import evaluate_csp
from ovpipe.pipeline.commands.train_csp import train_csp
from ovpipe.pipeline.datasets import Annotation, Dataset, Video
from ovpipe.pipeline.detection.detector import Detector
from ovpipe.pipeline.detection.examples import choose_pacing, load_examples
from ovpipe.pipeline.detection.finder import Finder
from ovpipe.pipeline.detection.footage import Footage, StoredFootage
from ovpipe.pipeline.detection.recipe import CspRecipe
from ovpipe.pipeline.detection.selection import select_detections
from ovpipe.pipeline.detection.steps import Pacing, Timeline
from ovpipe.pipeline.detection.trained import TrainedDetector
from ovpipe.pipeline.detection.windows import Scan
from ovpipe.pipeline.storage import FeatureSet, open_store, save_features
from ovpipe.pipeline.text.vocabulary import Vocabulary
from ovpipe.pipeline.training.checkpoints import find_checkpoint
from ovpipe.pipeline.training.recipes import load_recipe

FORMAT_1 = Path(__file__).with_name("format-1.safetensors")
BARELY = ("epochs=0", "schedule.steps=2", "schedule.batch_size=2")
LEARNING = ("schedule.steps=80", "schedule.warmup_steps=5", "schedule.learning_rate=0.01")
train_exactly = partial(train_csp, device="cpu")  # A GPU rounds to bfloat16, and adds in no fixed order.


@pytest.mark.parametrize(("blind_members", "route"), [(1, "class-blind"), (0, "query")])
def test_the_default_finds_classes_that_it_never_saw(world, blind_members, route):
    world.save("store")
    run = train_csp(seen=75, changes=[*world.quick, *LEARNING, f"model.blind_members={blind_members}"])
    report = evaluate_csp()
    assert (len(report.classes), report.videos_holding, report.videos) == (2, 2, 8)
    assert "unseen classes, seeded 75/25" in report.describe()
    assert report.holding_videos.average > 0.9
    assert report.all_videos.average <= report.holding_videos.average
    assert run.checkpoint.header.data["new_names"] == route
    assert "no training (2)" in report.describe()
    assert (
        json.loads(run.checkpoint.path.with_name("scores-own-test.json").read_text())["untrained"]["average"]
        > 0.9
    )


def test_classes_with_meaningless_names_are_learned_and_new_names_still_work(world):
    """Six trimmed clips of each, and then one long video that mixes them."""
    shows = {"drill A": "Alpha", "drill B": "Bravo", "drill C": "Charlie"}
    labels = [*shows] * 6
    videos = [
        Video(str(n), split="train", annotations=(Annotation(label, 1, 5),)) for n, label in enumerate(labels)
    ]
    rows = {str(n): world.film([(shows[label], 1, 5)], 6, n) for n, label in enumerate(labels)}
    save_features("store", Dataset("drills", tuple(videos)), world.feature_set, rows)
    detector = TrainedDetector.load(train_csp(changes=[*world.quick, *LEARNING]).checkpoint, "cpu")
    order = ["drill B", "Delta", "drill A", "drill C", "drill A"]
    actions = [(shows.get(label, label), 3 + 9 * n, 7 + 9 * n) for n, label in enumerate(order)]
    finder = Finder(world.feature_set, detector, concepts=["scenes"])
    found = finder.ask([*shows, "Delta"])(
        Footage(Timeline.of_rows(*world.film(actions, 50, 99), fps=4)), threshold=None
    )
    assert [each.label for each in found] == order
    assert [each.start for each in found] == pytest.approx([start for _, start, _ in actions], abs=1)


def test_features_with_no_text_tower_train_a_closed_set_detector(world, caplog):
    world.save("store", feature_set=replace(world.feature_set, encoder="i3d"))
    run = train_csp(changes=[*world.quick, *LEARNING])
    report = evaluate_csp(predictions="found.json")
    assert report.all_videos.average > 0.9
    assert report.untrained is None
    detector = Detector(checkpoint=run.checkpoint.path, store="store")
    scored = json.loads(Path("found.json").read_text())["results"]["v16"]
    assert sorted(each.score for each in detector("v16.mp4", threshold=0)) == sorted(
        e["score"] for e in scored
    )
    by_name = partial(detect_actions, checkpoint=run.checkpoint.path)
    assert by_name("v16", out="v16.srt").results == {"v16": detector("v16.mp4")}
    assert len(by_name("own", out="own.csv", report="own.html").results) == 24
    Path("two.csv").write_text("video,label,start,end\nv03.mp4,Delta,1,2\nv04.mp4,Echo,1,2\n")
    assert list(by_name(["two.csv", "v16.mp4"]).results) == ["v03", "v04", "v16"]
    with pytest.raises(InputError, match="'own/v99' is no file"):
        by_name(["v16", "own/v99"])
    with pytest.raises(InputError, match="--clips cuts"):
        by_name("v16", clips="found")
    by_name("v16", concepts=["scenes"])
    assert caplog.text.count("--concepts changes no score") == 1
    with pytest.raises(InputError, match="only its own classes"):
        detector("v16.mp4", ["Zulu"])
    with pytest.raises(InputError, match="no text tower"):
        train_csp(recipe="paper")


def test_a_second_feature_set_places_what_the_first_can_only_name(world):
    videos = tuple(world.videos())
    scenes = {v.id: world.film([(v.annotations[0].label, 0, 40)], 40, n) for n, v in enumerate(videos)}
    save_features(
        "store",
        Dataset("own", videos),
        replace(world.feature_set, fps=1.0),
        {id: (rows[::4], times[::4]) for id, (rows, times) in scenes.items()},
    )
    moves = {v.id: world.film([("move", note.start, note.end) for note in v.annotations], 40) for v in videos}
    save_features(
        "store",
        Dataset("own", videos),
        FeatureSet(encoder="i3d", weights="i3d", fps=4, row_shape=(64,)),
        moves,
    )
    train_csp(companion="i3d", changes=[*world.quick, *LEARNING])
    report = evaluate_csp()
    assert report.all_videos.average > 0.8 > 0.3 > report.untrained.average


def test_training_checks_itself_and_says_when_it_lost(world, caplog):
    videos = [replace(video, split="val") if video.split == "test" else video for video in world.videos()]
    videos[0] = replace(videos[0], annotations=(*videos[0].annotations, Annotation("Alpha", 300, 450)))
    world.save("store", videos)
    checked = train_csp(changes=[*world.quick, *BARELY]).checkpoint.header.validation
    assert (checked["videos"], checked["held_out"]) == (8, True)
    assert "Training lost to no training" in caplog.text
    assert "v00, from 300 to 450 s, lies past the end" in caplog.text


def test_training_runs_in_bfloat16_as_on_a_gpu(world):
    run = train_exactly(
        store=world.save("store"), changes=[*world.quick, *BARELY, "schedule.precision=bfloat16"]
    )
    assert all(tensor.isfinite().all() for tensor in run.checkpoint.read_tensors().values())


def test_a_held_out_class_is_named_as_the_cause(world):
    Path("lists/75_25/test").mkdir(parents=True)
    Path("lists/75_25/test/split_0.list").write_text("Alpha")
    world.save("store", without={video.id for video in world.videos()} - {"v00"})
    with pytest.raises(InputError, match=r"holds out, such as Alpha\. Give --seen 100"):
        train_csp(splits="lists")


def test_the_paper_recipe_learns(world):
    world.save("store")
    train_csp(
        recipe="paper",
        changes=[
            "concepts.count=40",
            "windows.length=64",
            "schedule.learning_rate=1e-3",
            "schedule.steps=1",
            "epochs=15",
        ],
    )
    assert evaluate_csp(closed=True).all_videos.average > 0.9
    report = evaluate_csp()
    assert "not open-vocabulary" in report.description
    assert report.all_videos.average > 0.9


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_each_ablation_is_one_setting_and_changes_the_model(world, recipe):
    world.save("store")
    Path("names.csv").write_text("label\nrowing\nskating\nrowing\nfencing\n")
    ablations = [
        *("epochs=0", "model.projection=none", "model.projection=dot", "model.transformer_layers=0"),
        *(f"losses.contrastive={kind}" for kind in ("none", "mutual-squared", "cross-entropy", "infonce")),
        *(["classifier.pooling=mean"] * (recipe == "paper")),
        *('concepts.sources=["names.csv"]', "concepts.count=20"),
    ]
    weights = set()
    for ablation in ablations:
        run = train_exactly(
            recipe=recipe, changes=[*world.quick, *BARELY, "losses.class_weight=0.2", ablation]
        )
        weights.add(sum(tensor.double().sum().item() for tensor in run.checkpoint.read_tensors().values()))
    assert len(weights) == len(ablations)


def test_test_labels_reach_neither_training_nor_detection(world):
    def moved(video):
        return (
            replace(video, annotations=(Annotation("Alpha", 0.0, 1.0),)) if video.split == "test" else video
        )

    outputs = []
    for name, videos in (("true", None), ("false", list(map(moved, world.videos())))):
        world.save(name, videos)
        run = train_exactly(store=name, changes=[*world.quick, *BARELY], out=f"run-{name}")
        evaluate_csp(store=name, checkpoint=f"run-{name}", predictions="found.json")
        outputs.append((run.checkpoint.path.read_bytes(), json.loads(Path("found.json").read_text())))
    assert outputs[0] == outputs[1]
    assert len(outputs[0][1]["results"]) == 8


def test_unseen_names_and_frames_stay_out_of_training(world):
    videos = list(world.videos())
    first, second, third = videos[0].annotations
    videos[0] = replace(videos[0], annotations=(first, second, replace(second, label="Bravo"), third))
    store = open_store(world.save("store", videos))
    (example,) = load_examples(
        [(videos[0], StoredFootage(store).read("v00").looks)], ["Alpha"], Pacing(64, 1), cut_unseen=True
    )
    assert len(example.steps) == 160 - 4 * (second.end - second.start)
    showing = example.steps @ world.embed(["Alpha"])[0] > 0.5
    assert np.flatnonzero(np.diff(showing)) + 1 == pytest.approx(example.bounds.ravel(), abs=0.5)

    def renamed(video):
        notes = (replace(note, label="Zulu") if note.label == "Hotel" else note for note in video.annotations)
        return replace(video, annotations=tuple(notes))

    weights = []
    for name, unseen, labelled in (("a", "Hotel", None), ("b", "Zulu", list(map(renamed, world.videos())))):
        Path(name, "75_25/test").mkdir(parents=True)
        Path(name, "75_25/test/split_0.list").write_text(unseen)
        changes = [*world.quick, *BARELY, "losses.class_weight=1"]
        run = train_exactly(
            store=world.save(f"store-{name}", labelled), splits=name, changes=changes, out=name
        )
        weights.append(run.checkpoint.path.read_bytes())
    assert weights[0] == weights[1]


def test_a_video_without_features_counts_as_missed(world):
    report = evaluate_csp(store=world.save("store", without={"v16", "v17"}), untrained=True)
    assert report.videos_without_features == 2
    assert report.all_videos.average == pytest.approx(6 / 8)
    report = evaluate_csp(untrained=True, present=True)
    assert report.all_videos.average == pytest.approx(1)
    assert "Only the videos that are present were scored. Left out: 2." in report.describe()


def test_validation_reads_no_test_video(world):
    world.save("store", without={video.id for video in world.videos() if video.split == "test"})
    report = benchmark_csp(changes=[*world.quick, *BARELY], count=2, validate=True, out="runs")
    for number, split in enumerate(report.splits):
        data = find_checkpoint("csp", f"runs/split-{number}").header.data
        assert (len(data["seen"]), len(split.classes), split.videos_without_features) == (4, 2, 0)
        assert not set(data["seen"]) & set(split.classes)
    averages = [split.holding_videos.average for split in report.splits]
    expected = {"mean": np.mean(averages), "spread": np.std(averages, ddof=1)}
    assert report.to_json()["holding_videos"] == pytest.approx(expected)
    assert "validation within the seeded 75/25" in report.describe()


def test_a_checkpoint_refuses_other_features(world):
    world.save("store", feature_set=replace(world.feature_set, weights="other"))
    with pytest.raises(InputError, match="was trained on the features"):
        evaluate_csp(checkpoint=FORMAT_1)


def test_the_first_checkpoint_format_finds_actions_in_a_long_video(world):
    actions = [
        ("Alpha" if index % 3 else "Bravo", 7.1 + 37 * index, 12.1 + 37 * index) for index in range(30)
    ]
    timeline = Timeline.of_rows(*world.film(actions, 1200), fps=4)
    detector = TrainedDetector.load(find_checkpoint("csp", FORMAT_1), "cpu")
    labels = ("Alpha", "Bravo", "Charlie")
    found = detector(
        timeline, Vocabulary(labels, world.embed(labels), world.embed(["empty room"])), "class-blind"
    )
    best = select_detections(found.detections(labels), detector.calibration.threshold)
    assert [each.label for each in best] == [label for label, _, _ in actions]
    assert np.abs(np.array([(each.start, each.end) for each in best]) - [a[1:] for a in actions]).max() < 1
    for rows in (1, 2):
        short = detector(
            Timeline.of_rows(*world.film([], rows / 4), fps=4),
            Vocabulary(labels, world.embed(labels)),
            "class-blind",
        )
        assert all(
            0 <= each.start <= each.end <= rows / 4 and each.score >= 0 for each in short.detections(labels)
        )


@pytest.mark.parametrize("route", ["class-blind", "query", "untrained"])
def test_checkpoints_of_the_second_format_find_what_they_found(world, route):
    """Release 0.2.0 wrote them: one for each way to answer a new name."""
    saved = find_checkpoint("csp", FORMAT_1.with_name(f"format-2-{route}.safetensors"))
    finder = Finder(world.feature_set, TrainedDetector.load(saved, "cpu"), concepts=["scenes"])
    names = ["drill A", "drill B", "drill C", *world.classes[3:]] if route == "untrained" else world.classes
    actions = [(label, 3 + 9 * n, 7 + 9 * n) for n, label in enumerate(world.classes)]
    found = finder.ask(names)(Footage(Timeline.of_rows(*world.film(actions, 76, 99), fps=4)), threshold=None)
    wanted = [n for n, name in enumerate(names) if route != "query" or name in finder.detector.classes]
    assert [each.label for each in found] == [names[n] for n in wanted]
    assert (
        np.abs(np.array([(each.start, each.end) for each in found]) - [actions[n][1:] for n in wanted]).max()
        < 1
    )


@pytest.mark.parametrize("pooling", ["mask", "mean"])
def test_eq_16_weighs_a_segments_steps_by_the_mask(world, monkeypatch, pooling):
    saved = find_checkpoint("csp", FORMAT_1)
    recipe = {**saved.header.recipe, "classifier": {"pooling": pooling}, "decoding": {"thresholds": [0.2]}}
    detector = TrainedDetector(
        replace(saved.header, recipe=recipe), saved.read_tensors(), torch.device("cpu")
    )
    masks = np.array([[0, 0.9, 0.3, 0]])
    monkeypatch.setattr(detector, "_scan", lambda _: Scan(masks, np.empty((1, 0, 2)), np.empty((1, 0))))
    texts = world.embed(["Alpha", "Bravo"])
    found = detector(
        Timeline(texts[[1, 0, 1, 1]], np.arange(5.0)), Vocabulary(("Alpha", "Bravo"), texts), "class-blind"
    )
    assert found.bounds.tolist() == [[1, 3]] * 2
    shares = found.scores[found.queries.argsort()] ** 2 / (found.scores**2).sum()
    assert shares == pytest.approx([0.75, 0.25] if pooling == "mask" else [0.5, 0.5], abs=1e-4)


def test_long_actions_slow_the_rate_and_short_videos_shorten_the_window():
    recipe = load_recipe(CspRecipe, "csp", "default")
    assert choose_pacing(recipe, [20], [1000], 256) == Pacing(192, stride=1)
    assert choose_pacing(recipe, [250], [1000], 256) == Pacing(192, stride=3)
    assert choose_pacing(recipe, [20], [40], 256) == Pacing(48, stride=1)


def test_a_recipe_file_starts_from_a_base(tmp_path):
    (tmp_path / "mine.toml").write_text('\ufeffbase = "paper"\n[model]\nheads = 4\n', encoding="utf-8")
    recipe = load_recipe(CspRecipe, "csp", str(tmp_path / "mine.toml"), ["schedule.seed=3"])
    assert (recipe.model.heads, recipe.epochs, recipe.schedule.seed, recipe.schedule.batch_size) == (
        4,
        40,
        3,
        4,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.depth=3", "no setting model.depth"),
        ("model.projection=cosine", "one of interaction"),
        ("schedule.steps=1.5", "Expected `int`, got `float` - at `schedule.steps`"),
        ("schedule.steps=0", "above zero"),
        ("model.dropout=-1", "zero or more"),
        ("model=3", "Expected `object`"),
        ("windows.length=100", "multiple of 16"),
        ("steps", "NAME=VALUE"),
    ],
)
def test_wrong_settings_are_named(change, message):
    with pytest.raises(InputError, match=message):
        load_recipe(CspRecipe, "csp", "default", [change])


def test_scores_of_some_videos_do_not_replace_those_of_all(world):
    folder = train_csp(store=world.save("store"), changes=[*world.quick, *BARELY]).checkpoint.path.parent
    assert [evaluate_csp().videos, evaluate_csp(exclude="V16.mp4").videos] == [8, 7]
    saved = {path.name: json.loads(path.read_text())["videos"] for path in folder.glob("scores-*")}
    assert saved == {"scores-own-test.json": 8, "scores-own-test-part.json": 7}


def test_labels_are_checked_against_each_imported_videos_own_rate(world, caplog):
    videos = tuple(world.videos())
    rows = {video.id: world.film([], 40) for video in videos}
    rows["v00"] = tuple(part[::2] for part in rows["v00"])
    save_features("store", Dataset("own", videos), world.feature_set, rows)
    train_csp(changes=[*world.quick, *BARELY])
    assert "past the end" not in caplog.text
