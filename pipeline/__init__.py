"""The stages that take a video from file to score. Each command is one function here.

A name is imported when it is first used, so that no command pays for another's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovpipe.pipeline.concepts.embedding import embed_concepts as embed_concepts
    from ovpipe.pipeline.concepts.generation import generate_concepts as generate_concepts
    from ovpipe.pipeline.counting.candidates import filter_clips as filter_clips
    from ovpipe.pipeline.counting.candidates import filter_narrations as filter_narrations
    from ovpipe.pipeline.counting.count import count_repetitions as count_repetitions
    from ovpipe.pipeline.counting.evaluation import evaluate_counter as evaluate_counter
    from ovpipe.pipeline.demo.tour import run_demo as run_demo
    from ovpipe.pipeline.detection.videos import detect_actions as detect_actions
    from ovpipe.pipeline.export import export_features as export_features
    from ovpipe.pipeline.extraction import encode_videos as encode_videos
    from ovpipe.pipeline.extraction import extract_features as extract_features
    from ovpipe.pipeline.scoring.benchmark import benchmark_csp as benchmark_csp
    from ovpipe.pipeline.scoring.detections import score_detections as score_detections
    from ovpipe.pipeline.scoring.evaluation import evaluate_csp as evaluate_csp
    from ovpipe.pipeline.search.moments import search_store as search_store
    from ovpipe.pipeline.storage import open_store as open_store
    from ovpipe.pipeline.storage.importing import import_features as import_features
    from ovpipe.pipeline.storage.reclaiming import reclaim_space as reclaim_space
    from ovpipe.pipeline.storage.status import store_status as store_status
    from ovpipe.pipeline.storage.verifying import verify_store as verify_store
    from ovpipe.pipeline.training.counter import train_counter as train_counter
    from ovpipe.pipeline.training.csp import train_csp as train_csp

_MODULES = {
    "benchmark_csp": "scoring.benchmark",
    "count_repetitions": "counting.count",
    "detect_actions": "detection.videos",
    "embed_concepts": "concepts.embedding",
    "encode_videos": "extraction",
    "evaluate_counter": "counting.evaluation",
    "evaluate_csp": "scoring.evaluation",
    "export_features": "export",
    "extract_features": "extraction",
    "filter_clips": "counting.candidates",
    "filter_narrations": "counting.candidates",
    "generate_concepts": "concepts.generation",
    "import_features": "storage.importing",
    "open_store": "storage",
    "reclaim_space": "storage.reclaiming",
    "run_demo": "demo.tour",
    "score_detections": "scoring.detections",
    "search_store": "search.moments",
    "store_status": "storage.status",
    "train_counter": "training.counter",
    "train_csp": "training.csp",
    "verify_store": "storage.verifying",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
