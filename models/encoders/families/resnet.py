"""A timm ResNet, stopped after its third stage: a light description of pose, quick enough for every frame.

A row holds four soft, overlapping views of the feature map. Coarse position tells poses apart, and the soft
edges keep a shaking camera from moving features between views.

`resnet-smooth` blurs before each stride, which steadies it under a moving camera. Its rows are a 2x2 grid,
and hold the second stage too, which sees smaller things.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from ovpipe.errors import InputError
from ovpipe.models.encoders.source import Source
from ovpipe.models.encoders.spec import EncoderSpec, Framing

if TYPE_CHECKING:
    from torch import Tensor, nn

SMOOTH = "resnet-smooth"
SIZE = 160
STAGE = 3
CHANNELS = {"resnet18": 256, "resnet34": 256, "resnet50": 1024}  # Of the third stage. The second has half.
VIEW_CENTRES = (1 / 3, 2 / 3)  # Along each side, as a fraction of it.
VIEW_SPREAD = 0.2


class Resnet(EncoderSpec):
    PRESETS: ClassVar = dict.fromkeys(("resnet", SMOOTH), "timm/resnet18.a1_in1k")

    @classmethod
    def describe(cls, source: Source, grid: int | None) -> Self | None:
        config = source.config("config.json")
        if config.get("architecture") not in CHANNELS:
            return None
        side, channels = len(VIEW_CENTRES), CHANNELS[config["architecture"]]
        architecture = {"name": config["architecture"], "stage": STAGE, "views": [*VIEW_CENTRES, VIEW_SPREAD]}
        smooth = source.name == SMOOTH
        if smooth and grid not in (None, side):
            raise InputError(f"The grid of {SMOOTH} is always {side}x{side}. Leave --grid out.")
        return cls(
            source=source,
            weights_file=source.first("model.safetensors"),
            architecture={**architecture, "smooth": True} if smooth else architecture,
            framing=Framing(
                size=SIZE,
                shortest_edge=None,  # A crop could cut off whatever is moving.
                interpolation="bicubic",
                margin="round",
                mean=tuple(config["pretrained_cfg"]["mean"]),
                std=tuple(config["pretrained_cfg"]["std"]),
            ),
            row_shape=(side, side, channels // 2 + channels) if smooth else (side * side * channels,),
            fps=30.0,
        )

    @property
    def smooth(self) -> bool:
        return "smooth" in self.architecture

    def load(self) -> nn.Module:
        from safetensors.torch import load_file

        from ovpipe.models.encoders.loading import reporting_bad_weights
        from ovpipe.models.encoders.residual import Trunk

        path = self.source.path(self.weights_file)
        with reporting_bad_weights(path):
            try:
                return Trunk(load_file(path), smooth=self.smooth).eval().requires_grad_(False)
            except KeyError as error:
                raise ValueError(f"{error} is missing.") from error

    def encode(self, model: nn.Module, pixels: Tensor) -> Tensor:
        import torch

        _, second, third = model(pixels[:, 0])
        return torch.cat([_views(second), _views(third)], dim=3) if self.smooth else _views(third).flatten(1)


def _views(maps: Tensor) -> Tensor:
    """(frames, channels, side, side) to (frames, 2, 2, channels)."""
    import torch

    side = maps.shape[-1]
    cells = (torch.arange(side, device=maps.device) + 0.5) / side
    offsets = torch.stack([cells - centre for centre in VIEW_CENTRES])
    weights = (-((offsets / VIEW_SPREAD) ** 2) / 2).softmax(dim=1)
    pooled = torch.kron(weights, weights) @ maps.flatten(2).mT.float()
    # The root keeps a few strong channels from drowning the rest.
    return pooled.unflatten(1, (len(weights), -1)).sqrt()


FAMILY = Resnet
