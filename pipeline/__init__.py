"""The stages that take a video from file to score. Each command is one function here.

A name is imported when it is first used, so that no command pays for another's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ovpipe.pipeline.export import export_features as export_features
    from ovpipe.pipeline.extraction import encode_videos as encode_videos
    from ovpipe.pipeline.extraction import extract_features as extract_features
    from ovpipe.pipeline.storage import open_store as open_store
    from ovpipe.pipeline.storage.importing import import_features as import_features
    from ovpipe.pipeline.storage.reclaiming import reclaim_space as reclaim_space
    from ovpipe.pipeline.storage.status import store_status as store_status
    from ovpipe.pipeline.storage.verifying import verify_store as verify_store

_MODULES = {
    "encode_videos": "extraction",
    "export_features": "export",
    "reclaim_space": "storage.reclaiming",
    "extract_features": "extraction",
    "import_features": "storage.importing",
    "open_store": "storage",
    "store_status": "storage.status",
    "verify_store": "storage.verifying",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
