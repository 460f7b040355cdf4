"""Features in the forms that other tools read."""

from ovpipe.pipeline.export.exporting import Exported, export_features

__all__ = ["Exported", "export_features"]
