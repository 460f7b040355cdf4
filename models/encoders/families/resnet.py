"""A timm ResNet, stopped after its third stage: a light description of pose, quick enough for every frame.

A row holds four soft, overlapping views of the feature map. Coarse position tells poses apart, and the soft
edges keep a shaking camera from moving features between views.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from ovpipe.models.encoders.source import Source
from ovpipe.models.encoders.spec import EncoderSpec, Framing

if TYPE_CHECKING:
    from torch import Tensor, nn

SIZE = 160
STAGE = 3
CHANNELS = {"resnet18": 256, "resnet34": 256, "resnet50": 1024}
VIEW_CENTRES = (1 / 3, 2 / 3)  # Along each side, as a fraction of it.
VIEW_SPREAD = 0.2


class Resnet(EncoderSpec):
    PRESETS: ClassVar = {"resnet": "timm/resnet18.a1_in1k"}

    @classmethod
    def describe(cls, source: Source, grid: int | None) -> Self | None:
        config = source.config("config.json")
        if config.get("architecture") not in CHANNELS:
            return None
        return cls(
            source=source,
            weights_file=source.first("model.safetensors"),
            architecture={
                "name": config["architecture"],
                "stage": STAGE,
                "views": [*VIEW_CENTRES, VIEW_SPREAD],
            },
            framing=Framing(
                size=SIZE,
                shortest_edge=None,  # A crop could cut off whatever is moving.
                interpolation="bicubic",
                margin="round",
                mean=tuple(config["pretrained_cfg"]["mean"]),
                std=tuple(config["pretrained_cfg"]["std"]),
            ),
            row_shape=(len(VIEW_CENTRES) ** 2 * CHANNELS[config["architecture"]],),
            fps=30.0,
        )

    def load(self) -> nn.Module:
        import timm
        from safetensors.torch import load_file

        from ovpipe.models.encoders.loading import reporting_bad_weights

        path = self.source.path(self.weights_file)
        model = timm.create_model(self.architecture["name"], features_only=True, out_indices=[STAGE])
        with reporting_bad_weights(path):
            weights = load_file(path)
            model.load_state_dict({name: weights[name] for name in model.state_dict() if name in weights})
        return model.eval().requires_grad_(False)

    def encode(self, model: nn.Module, pixels: Tensor) -> Tensor:
        import torch

        (maps,) = model(pixels[:, 0].contiguous(memory_format=torch.channels_last))
        side = maps.shape[-1]
        cells = (torch.arange(side, device=maps.device) + 0.5) / side
        offsets = torch.stack([cells - centre for centre in VIEW_CENTRES])
        views = (-((offsets / VIEW_SPREAD) ** 2) / 2).softmax(dim=1).to(maps.dtype)
        # The root keeps a few strong channels from drowning the rest.
        return torch.einsum("nchw,yh,xw->nyxc", maps, views, views).flatten(1).sqrt()


FAMILY = Resnet
