"""Texts against open_clip, their cache, and examples."""

import json
import subprocess
import sys
from itertools import product

import numpy as np
import open_clip
import pytest
import tokenizers
import torch
import transformers
from footage import write_numbered
from PIL import Image
from random_weights import TINY_CLIP
from safetensors.torch import save_file

from ovpipe.errors import InputError
from ovpipe.models.encoders import find_encoder
from ovpipe.models.encoders.text import MANY_TEXTS, TextEncoder
from ovpipe.pipeline import Extractor
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.text.cache import Embedding, TextCache
from ovpipe.pipeline.text.embedding import RIVAL_PROMPT, Embedder
from ovpipe.pipeline.text.examples import embed_examples
from ovpipe.pipeline.vectors import unit

TEXTS = ["a golf swing", "a golf", "A golf swing, on a windy day!", "diving", "diving", "très " * 200, ""]
TOWERS = {
    "clip": {},
    "siglip": {
        "context_length": 64,
        "vocab_size": 8,
        "hf_tokenizer_name": "someone/tokenizer",
        "tokenizer_kwargs": {"clean": "canonicalize"},
        "no_causal_mask": True,
        "proj_bias": True,
        "pool_type": "last",
        "norm_kwargs": {"eps": 1e-6},
        "act_kwargs": {"approximate": "tanh"},
    },
    "unusual": {"ls_init_value": 0.5},
}


def save_tokenizer(folder):
    words = {
        word: index for index, word in enumerate(["?", "<pad>", "<eos>", "a", "golf", "swing", "diving"])
    }
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A <eos>", None, [("<eos>", 2)])
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>"
    )
    wrapped.save_pretrained(folder)


@pytest.fixture(scope="module", params=TOWERS)
def model(request, tmp_path_factory):
    """A folder, and open_clip's own model of it, with no weight left at zero."""
    folder, siglip = tmp_path_factory.mktemp(request.param), request.param == "siglip"
    config = TINY_CLIP | {"text_cfg": {"width": 32, "heads": 2, "layers": 2} | TOWERS[request.param]}
    if siglip:
        config |= {"quick_gelu": False, "init_logit_bias": -10}
        save_tokenizer(folder)
    torch.manual_seed(0)
    model = (open_clip.CustomTextCLIP if siglip else open_clip.CLIP)(**config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config | {"custom_text": siglip}}))
    return str(folder), model


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_texts_temperature_and_bias_are_open_clips(model):
    folder, theirs = model
    expected = theirs.encode_text(
        open_clip.get_tokenizer(f"local-dir:{folder}")(TEXTS), normalize=True
    ).numpy()
    spec = find_encoder(folder)
    assert np.allclose(TextEncoder(spec)(TEXTS), expected, atol=1e-5)
    many = TextEncoder(spec)(TEXTS * (MANY_TEXTS // len(TEXTS) + 1))
    assert (many.reshape(-1, *expected.shape) * expected).sum(axis=-1).min() > 0.999
    embed = Embedder(FeatureSet.of(spec))
    assert embed.logit_scale == pytest.approx(theirs.logit_scale.exp().item())
    assert embed.logit_bias == pytest.approx(0 if theirs.logit_bias is None else theirs.logit_bias.item())


def test_only_a_tower_that_reads_padding_embeds_rivals_with_one_prompt(model, monkeypatch):
    embed, asked = Embedder(FeatureSet.of(find_encoder(model[0]))), []
    encode = TextEncoder.__call__
    monkeypatch.setattr(
        TextEncoder, "__call__", lambda self, texts: asked.extend(texts) or encode(self, texts)
    )
    names = [" ".join(words) for words in product(["a", "golf", "swing", "diving"], repeat=4)]
    rivals, embedded = embed.rivals(names), len(asked)
    exact, one_prompt = embed(names), embed(names, [RIVAL_PROMPT])
    if model[1].logit_bias is None:
        assert np.array_equal(rivals, exact)
    else:
        assert embedded == 256 + 2 * 100
        bias, plain_bias = (np.linalg.norm((each - exact).mean(axis=0)) for each in (rivals, one_prompt))
        assert bias < plain_bias / 3
    assert np.array_equal(embed.rivals(names), rivals), "it must not depend on what the cache holds"
    assert np.array_equal(embed.rivals(names[:50]), exact[:50])


def test_a_query_past_the_token_limit_is_named_even_from_the_cache(model, caplog):
    feature_set = FeatureSet.of(find_encoder(model[0]))
    for _ in range(2):
        caplog.clear()
        Embedder(feature_set)(["a golf swing " * 10, "diving " * 80])
        assert [record.getMessage().split("'")[1][:6] for record in caplog.records] == ["diving"]


def test_all_of_an_encoders_feature_sets_share_a_cache_that_needs_no_torch(tiny_clip):
    embed = Embedder(FeatureSet.of(find_encoder(tiny_clip)))
    expected = embed(["rowing", "diving", "high jump"])[1, 0], embed.logit_scale
    script = f"""
import sys
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.text.embedding import Embedder
embed = Embedder(FeatureSet(encoder={tiny_clip!r}, weights="imported", fps=1, row_shape=(16,)))
print(embed(["Diving"])[0, 0], embed.logit_scale, int("torch" in sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", script]).split()
    assert list(map(float, printed)) == pytest.approx([*expected, 0])


def test_the_cache_forgets_its_oldest_texts(tmp_path, monkeypatch):
    monkeypatch.setattr("ovpipe.pipeline.text.cache.MOST_TEXTS", 2)
    cache = TextCache(tmp_path / "texts.sqlite")
    for text in "abc":
        cache.write({text: Embedding(np.ones(4, np.float32))})
    assert list(cache.read(["a", "b", "c"])) == ["b", "c"]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tiny_clip, tmp_path, caplog):
    feature_set = FeatureSet.of(find_encoder(tiny_clip))
    (tmp_path / "cache").write_text("a file in the way")
    assert np.array_equal(Embedder(feature_set)(["rowing"]), Embedder(feature_set, cache=False)(["rowing"]))
    assert "Cannot keep embeddings" in caplog.text


def test_examples_are_the_mean_rows_of_a_picture_or_a_stretch(tiny_clip, tmp_path):
    extractor, video = Extractor(tiny_clip), write_numbered(tmp_path / "a@b.mp4", 90)
    picture = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown turned clockwise, as a phone saves it.
    Image.fromarray(np.rot90(picture)).save(tmp_path / "turned.png", exif=exif)
    likes = [f"{video}@0:01-2.5", str(video), str(tmp_path / "turned.png")]
    stretch, whole, still = embed_examples(extractor, likes)
    rows = unit(extractor(video).features)
    assert (stretch.name, stretch.video.window) == ("a@b@0:01-2.5", (1, 2.5))
    assert np.allclose(stretch.vector, unit(rows[4:10].mean(axis=0)), atol=1e-4)
    assert np.allclose(whole.vector, unit(rows.mean(axis=0)), atol=1e-4)
    assert np.allclose(still.vector, unit(extractor(picture[None], frame_rate=4).features[0]), atol=1e-4)
    (tmp_path / "cut.png").write_bytes((tmp_path / "turned.png").read_bytes()[:200])
    faults = {
        f"{video}@2-1": "end after it starts",
        f"{video}@50-60": "no video",
        f"{video}@soon": "is no file",
        f"{tmp_path}/turned.png@1-2": "has no times",
        f"{tmp_path}/cut.png": "Cannot read the picture",
    }
    for like, cause in faults.items():
        with pytest.raises(InputError, match=cause):
            embed_examples(extractor, [like])
