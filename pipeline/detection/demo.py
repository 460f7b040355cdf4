"""The detector's part of `ovpipe demo`."""

from pathlib import Path

from ovpipe.pipeline.scoring.evaluation import evaluate_csp
from ovpipe.pipeline.scoring.reports import Evaluation
from ovpipe.pipeline.training.csp import train_csp


def demonstrate_detector(
    *, store: Path, out: Path, dataset: str | None = None, seen: int = 100, device: str | None = None
) -> Evaluation:
    """Train the `quick` recipe on a dataset's training videos, and score it on the test videos."""
    run = train_csp(
        store=store, dataset=dataset, recipe="quick", seen=seen, out=out, restart=True, device=device
    )
    return evaluate_csp(store=store, dataset=dataset, checkpoint=run.checkpoint.path, device=device)
