"""The fast routes against fp32, and fp32 against the libraries."""

import gc
import os
import subprocess
import sys
import threading
import weakref

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps
from random_weights import TINY_CLIP, save_clip

from ovpipe.models import devices
from ovpipe.models.devices import HAS_ONEDNN
from ovpipe.models.encoders import find_encoder, routes, towers
from ovpipe.models.encoders.doubts import rows_and_sways
from ovpipe.models.encoders.fused import AttentionPool, FusedTransformer
from ovpipe.models.encoders.int8.attention import self_attention
from ovpipe.models.encoders.int8.linear import Int8Linear, Product, Tokens
from ovpipe.models.encoders.layers import Linear, attend
from ovpipe.pipeline.extraction.device import load
from ovpipe.pipeline.extraction.encoding import Encoder

CPU = torch.device("cpu")
on_x86 = pytest.mark.skipif(not HAS_ONEDNN, reason="the 8-bit route is for x86")


def worst_cosine(ours, theirs):
    assert ours.shape == theirs.shape
    return torch.cosine_similarity(ours.double(), theirs.double(), dim=-1).min()


@pytest.fixture
def pixels():
    return torch.randint(256, (11, 1, 3, 32, 32), dtype=torch.uint8, generator=torch.manual_seed(0))


def hard_frames(data, size):
    """A real frame; dark, faint, noisy and covered in text; a barely legible caption; and flat colours."""
    with av.open(data / "videos/activitynet/v_ZNVhz7ctTq0.mp4") as video:
        image = ImageOps.fit(next(video.decode(video=0)).to_image(), (size, size))
    real = np.array(image)
    ImageDraw.Draw(image).multiline_text((4, 4), "World Cup final, live now\n" * 12, "yellow", font_size=18)
    noisy = (real + np.random.default_rng(0).normal(0, 40, real.shape)).clip(0, 255)
    flat = [np.broadcast_to(colour, real.shape) for colour in ((0, 0, 255), (224,) * 3, (16,) * 3)]
    caption = Image.new("RGB", image.size, (45, 125, 55))
    ImageDraw.Draw(caption).multiline_text(
        (4, 4), "Rolling On A Mat\nKicking A Ball", (90, 70, 100), font_size=11
    )
    frames = np.stack([real, real // 16, real // 20 + 120, noisy, image, caption, *flat]).astype(np.uint8)
    return torch.from_numpy(frames).permute(0, 3, 1, 2)[:, None]


@pytest.mark.parametrize("name", ["clip", "clip-b32", "resnet-smooth", "resnet-flow"])
def test_real_weights_keep_the_promise_on_hard_frames(data, name):
    encoder = Encoder(find_encoder(name), CPU)
    frames = hard_frames(data, encoder.spec.framing.size)
    rows = encoder(frames)
    assert worst_cosine(rows, encoder.redo_in_fp32(frames)) > 0.999
    assert torch.equal(encoder(frames[[4, 0, 6]]), rows[[4, 0, 6]])
    assert "int8" in encoder.description or "clip" not in name or not HAS_ONEDNN


@torch.no_grad()
def test_a_row_that_hangs_on_a_caption_is_doubted(data):
    encoder = Encoder(find_encoder("clip"), CPU)
    real_and_caption = encoder._normalise(hard_frames(data, 224)[[0, 5]])
    assert rows_and_sways(encoder._exact, real_and_caption)[1].tolist() == [False, True]


@on_x86
def test_only_doubted_windows_are_redone(tiny_clip, pixels, monkeypatch):
    encoder, doubted = Encoder(find_encoder(tiny_clip), CPU), torch.arange(8) == 2
    monkeypatch.setattr(
        "ovpipe.pipeline.extraction.encoding.rows_and_sways", lambda *_: (torch.zeros(8, 16), doubted)
    )
    rows = encoder(pixels)
    assert rows.any(dim=1).nonzero().flatten().tolist() == [2, 10]
    assert worst_cosine(rows[[2, 10]], encoder.redo_in_fp32(pixels[[2, 10]])) > 0.9999


@on_x86
def test_the_centre_and_the_class_token_keep_more_than_8_bits():
    draws = torch.manual_seed(0)
    layer = Linear(torch.randn(96, 256, generator=draws), torch.randn(96, generator=draws))
    tokens = torch.randn(3, 20, 256, generator=draws) + 30 * torch.randn(3, 1, 256, generator=draws)
    product = Int8Linear(layer, torch.ones(256))(Tokens(tokens.numpy(), tokens.mean(dim=1).numpy()))
    errors = (torch.from_numpy(product.tokens().values) - layer(tokens)).square().mean(dim=(0, 2)).sqrt()
    spread = layer(tokens).std(dim=1).mean()
    assert errors[0] < 0.005 * spread < errors[1:].min() < errors.max() < 0.02 * spread


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("spread", [1, 12])
def test_attention_between_8_bit_layers_is_torchs(spread, bfloat16):
    draws = np.random.default_rng(0)
    rows, offsets = (draws.standard_normal(shape, np.float32) for shape in ((2, 600, 48), (2, 48)))
    scales = draws.uniform(0.5, 1, (2, 600)).astype(np.float32) * spread
    theirs = attend(torch.from_numpy(rows * scales[..., None] + offsets[:, None]), 2).numpy()
    ours = self_attention(Product(rows, scales, offsets), 2, bfloat16=bfloat16).tokens().values
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def test_a_tower_that_pools_by_attention_is_kept_out_of_8_bits(tiny_clip, monkeypatch):
    monkeypatch.setattr(routes, "multiplies_bfloat16", lambda device: True)
    model = find_encoder(tiny_clip).fuse()
    model.readout = AttentionPool(torch.ones(1), model.norm, [None] * 4, 1, "gelu")
    (route,) = routes.fast_routes(model, CPU, torch.ones(1))
    assert (route.name, route.careful()) == ("fused bf16", model)


def test_the_views_of_an_encoder_share_its_model(tiny_clip):
    whole, end = (load(find_encoder(tiny_clip + view), CPU) for view in ("+whole", "+end"))
    assert whole.encoder is end.encoder
    assert whole.preprocess is not end.preprocess


@pytest.mark.parametrize("quick_gelu", [True, False])
@torch.no_grad()
def test_the_fused_clip_tower_is_open_clips(tmp_path, quick_gelu):
    spec = find_encoder(str(save_clip(tmp_path, TINY_CLIP | {"quick_gelu": quick_gelu})))
    inputs = torch.randn(3, 1, 3, 32, 32, generator=torch.manual_seed(0))
    assert torch.allclose(spec.fuse()(inputs), spec.encode(spec.load(), inputs), atol=1e-4)


def test_a_tower_with_other_settings_runs_in_open_clip(tmp_path, pixels):
    config = TINY_CLIP | {"vision_cfg": TINY_CLIP["vision_cfg"] | {"pool_type": "avg"}}
    spec = find_encoder(str(save_clip(tmp_path, config)))
    encoder = Encoder(spec, CPU)
    assert spec.fuse() is None
    assert worst_cosine(encoder(pixels), encoder.redo_in_fp32(pixels)) > 0.999


def test_the_table_of_siglip_towers_is_timms(monkeypatch):
    import timm
    from timm.models import vision_transformer

    monkeypatch.setattr(vision_transformer, "_create_vision_transformer", lambda name, **settings: settings)
    names = list(filter(None, map(towers.SIGLIP_NAME.fullmatch, timm.list_models("*siglip*"))))
    assert len(names) > 10
    for name in names:
        settings = timm.models.model_entrypoint(name[0])()
        width = settings["embed_dim"]
        shape = settings["depth"], width, int(width * settings.get("mlp_ratio", 4)), settings["num_heads"]
        assert towers.SIGLIP_SHAPES[name[1]] == shape
        assert bool(towers.SIGLIP_WITH_TANH.match(name[0])) == (settings.get("act_layer") == "gelu_tanh")


@pytest.mark.parametrize("spread", [1, 12])
@pytest.mark.parametrize("mask", [None, torch.ones(300, 300, dtype=torch.bool).tril()])
def test_attention_in_bfloat16_is_torchs_even_where_the_scores_overflow(spread, mask):
    qkv = torch.randn(2, 300, 3 * 16, generator=torch.manual_seed(0)).bfloat16()
    qkv[..., :32] *= spread
    ours, theirs = attend(qkv, 2, mask).float(), attend(qkv.float(), 2, mask)
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


def test_half_precision_is_lower_than_fp32_and_close_to_it(tmp_path, pixels, monkeypatch):
    deeper = save_clip(tmp_path, TINY_CLIP | {"vision_cfg": TINY_CLIP["vision_cfg"] | {"layers": 4}})
    monkeypatch.setattr(routes, "HAS_ONEDNN", False)
    monkeypatch.setattr(routes, "multiplies_bfloat16", lambda device: True)  # Emulated, if need be.
    encoder = Encoder(find_encoder(str(deeper)), CPU)
    rows, exact = encoder(pixels), encoder.redo_in_fp32(pixels)
    assert encoder.description == "fused bf16"
    assert worst_cosine(rows, exact) > 0.999
    assert (rows != exact).float().mean() > 0.5


@torch.no_grad()
def test_the_gpus_route_agrees_and_leaves_the_fp32_model_alone(tiny_clip):
    model, inputs = (
        find_encoder(tiny_clip).fuse(),
        torch.randn(3, 1, 3, 32, 32, generator=torch.manual_seed(0)),
    )
    expected = model(inputs)
    (route,) = routes.fast_routes(model, torch.device("mps"), None)
    rows = route.build()(inputs)
    assert rows.dtype == torch.float16
    assert worst_cosine(rows, expected) > 0.9999
    assert torch.equal(model(inputs), expected)


def test_mps_is_a_device_only_where_torch_has_it(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.choose_device("mps").type == "mps"
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(devices.InputError, match="no device 'mps'"):
        devices.choose_device("mps")


@pytest.mark.parametrize("fault", [lambda *_: torch.ones(16, 64), lambda *_: 1 / 0])
def test_a_faulty_route_steps_aside(tiny_clip, pixels, monkeypatch, caplog, fault):
    wrong = FusedTransformer(find_encoder(tiny_clip).fuse().embed, [], torch.nn.Identity(), fault)
    wrong.readout = lambda tokens: fault()[: len(tokens), :16]
    monkeypatch.setattr(
        "ovpipe.pipeline.extraction.encoding.fast_routes", lambda *_: [routes.Route("magic", lambda: wrong)]
    )
    encoder = Encoder(find_encoder(tiny_clip), CPU)
    assert torch.allclose(encoder(pixels), encoder.redo_in_fp32(pixels), atol=2e-3)
    assert encoder.description == "fp32"
    assert "does not use magic" in caplog.text


def test_the_compiled_route_pads_and_trims_batches(tiny_clip, pixels, monkeypatch):
    real_compile = torch.compile
    monkeypatch.setattr(routes, "HAS_ONEDNN", False)
    monkeypatch.setattr(
        torch, "compile", lambda model, **_: real_compile(model, backend="eager", fullgraph=True)
    )
    encoder = Encoder(find_encoder(tiny_clip), CPU)
    encoder.compile_soon()
    assert worst_cosine(encoder(pixels), encoder.redo_in_fp32(pixels)) > 0.9995
    assert encoder.description.startswith("compiled")


def test_a_kept_or_damaged_check_gives_the_same_rows(tiny_clip, pixels, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = Encoder(find_encoder(tiny_clip), CPU)(pixels)
    with monkeypatch.context() as patch:
        patch.delattr(FusedTransformer, "survey")
        patch.delattr(Encoder, "_run_probes")
        assert torch.equal(Encoder(find_encoder(tiny_clip), CPU)(pixels), first)
    for kept in tmp_path.glob("ovpipe/surveys/*"):
        kept.write_bytes(kept.read_bytes()[:-9])
    assert torch.equal(Encoder(find_encoder(tiny_clip), CPU)(pixels), first)


def test_an_encoder_is_freed_without_the_cycle_collector(tiny_clip):
    gc.disable()
    try:
        freed = threading.Event()
        weakref.finalize(Encoder(find_encoder(tiny_clip), CPU), freed.set)
        assert freed.wait(5)  # A stream lets go of its last batch a moment after it has answered.
    finally:
        gc.enable()


@on_x86
def test_products_do_not_saturate_with_avx2_alone():
    """Weights and inputs that the rotation turns into rows of the largest level."""
    script = """
import torch
from ovpipe.models.encoders.int8.linear import Int8Linear, Tokens, pairs_saturate
from ovpipe.models.encoders.layers import Linear
weight = torch.eye(256)
product = Int8Linear(Linear(weight), torch.ones(256))(Tokens(weight[None].numpy(), weight[:1].numpy() * 0))
print(int(pairs_saturate()), abs(product.tokens().values - weight.numpy()).max())
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    saturates, error = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert int(saturates) == 1
    assert float(error) < 0.02
