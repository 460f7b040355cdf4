"""From a name to an encoder."""

import importlib
import pkgutil
from dataclasses import replace

from ovpipe.arguments import user_path
from ovpipe.errors import InputError
from ovpipe.models.encoders import families
from ovpipe.models.encoders.source import Source
from ovpipe.models.encoders.spec import FP8_SUFFIX, VIEWS, WHOLE_SUFFIX, EncoderSpec


def find_encoder(name: str, *, grid: int | None = None) -> EncoderSpec:
    """Describe a preset, a folder, a Hugging Face repository or an open_clip `ARCHITECTURE:TAG`.

    `grid` is the side to which spatial tokens are pooled, for the encoders that keep them.
    """
    if name.endswith(FP8_SUFFIX):
        return replace(find_encoder(name.removesuffix(FP8_SUFFIX), grid=grid), fp8=True)
    for view, changes in VIEWS.items():
        if name.endswith(view):
            cropping = find_encoder(name.removesuffix(view), grid=grid)
            if cropping.framing.shortest_edge is None and view != WHOLE_SUFFIX:
                raise InputError(f"{cropping.name} sees the whole frame already. Leave {view} out.")
            return replace(cropping, view=view, framing=replace(cropping.framing, **changes))
    known: list[type[EncoderSpec]] = [
        importlib.import_module(f"{families.__name__}.{module.name}").FAMILY
        for module in pkgutil.iter_modules(families.__path__)
    ]
    owners = {preset: family for family in known for preset in family.PRESETS}
    if name in owners:
        source, known = Source(name, owners[name].PRESETS[name]), [owners[name]]
    else:
        source = _locate(name, sorted(owners))
    for family in known:
        try:
            spec = family.describe(source, grid)
        except (KeyError, TypeError) as error:
            raise InputError(f"The configuration of {source.location} is incomplete: {error!r}.") from error
        if spec is None:
            continue
        if grid is not None and len(spec.row_shape) == 1:
            raise InputError(f"{name} gives one vector a frame, so it has no grid to pool. Leave --grid out.")
        return spec
    raise InputError(
        f"{source.location} is no model that ovpipe can run. See docs/encoders.md for the kinds."
    )


def _locate(name: str, presets: list[str]) -> Source:
    folder = user_path(name)
    if folder.is_dir():
        return Source(str(folder.resolve()), folder.resolve())
    repository = name.removeprefix("hf-hub:")
    if ":" in repository:
        import open_clip

        architecture, _, tag = repository.partition(":")
        repository = open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "").rstrip("/")
    if repository.count("/") != 1 or repository.startswith((".", "/", "~")):
        raise InputError(
            f"Unknown encoder {name!r}. Give one of {', '.join(presets)}; a folder that exists; "
            "a Hugging Face repository; or an open_clip name such as ViT-L-14:openai."
        )
    return Source(name, repository)
