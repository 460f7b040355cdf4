"""Each equation of the paper against a version written with loops."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ovpipe.models.csp import losses
from ovpipe.models.csp.localisers import Proposals
from ovpipe.models.csp.network import Csp
from ovpipe.models.csp.projection import ConceptInteraction, project
from ovpipe.models.csp.settings import Architecture, Classifier, Losses
from ovpipe.models.csp.temporal import ConvolutionBlock, describe_likeness, drop_out

PAPER = Architecture(heads=2, dropout=0.0)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def cosine(first, second):
    return float((first @ second / first.norm() / second.norm()).detach())


def clip_like(*shape):
    """Unit vectors that share most of their direction, as CLIP's do."""
    return F.normalize(torch.randn(*shape) + 3, dim=-1)


def inputs(steps=8):
    frames = clip_like(2, steps, 16)
    return frames, torch.ones(2, steps, dtype=torch.bool), frames.mean(dim=1)


def test_eq_1_mixes_time_and_ignores_padding():
    encoder = Csp(PAPER, clip_like(5, 16)).encoder
    frames, valid, mean = inputs()
    valid[:, 6:] = False
    before = encoder(frames, valid, mean)
    frames[:, 7] += 1
    assert torch.allclose(encoder(frames, valid, mean)[:, :6], before[:, :6], atol=1e-6)
    frames[:, 5] = clip_like(2, 16)
    assert not torch.allclose(encoder(frames, valid, mean)[:, 0], before[:, 0], atol=1e-4)


def test_eq_1_without_a_transformer_passes_frames_through():
    frames, valid, mean = inputs()
    encoder = Csp(Architecture(transformer_layers=0), clip_like(5, 16)).encoder
    assert torch.allclose(encoder(frames, valid, mean), 4 * frames, atol=1e-6)


def test_eq_2_divides_by_the_plain_norm():
    assert Csp(PAPER, torch.tensor([[3.0, 4.0]])).concepts[0].tolist() == pytest.approx([0.6, 0.8])


def test_eq_4_to_7():
    layer, concepts, video = ConceptInteraction(8, heads=2), torch.randn(3, 8), torch.randn(5, 8)
    valid = torch.tensor([[True, True, True, True, False]])
    found = project(video[None], layer(concepts, video[None], valid))[0]
    query, key, value = layer.query(concepts), layer.key(video[:4]), layer.value(video[:4])
    for n in range(3):
        heads = []
        for head in (slice(0, 4), slice(4, 8)):
            weights = [torch.exp(query[n, head] @ key[t, head] / math.sqrt(4)) for t in range(4)]
            heads.append(sum(weights[t] * value[t, head] for t in range(4)) / sum(weights))
        updated = concepts[n] + torch.cat(heads)
        expected = [math.sqrt(8) * cosine(step, updated) for step in video]
        assert found[:, n].tolist() == pytest.approx(expected, abs=1e-5)


def test_concept_channels_differ_even_under_uniform_attention():
    model = Csp(PAPER, clip_like(50, 16))
    torch.nn.init.zeros_(model.interaction.query.weight)
    channels = model(*inputs(64)).concept_features[0].detach().T
    assert torch.corrcoef(channels).abs().mean() < 0.5
    assert 0.3 < channels.std() < 3


@pytest.mark.parametrize(
    ("bounds", "steps"), [((1.2, 3.7), [1, 2, 3]), ((2.6, 2.9), [2]), ((0, 6), range(6)), ((6, 6), [5])]
)
def test_eq_8_keeps_at_least_one_step(bounds, steps):
    features = torch.randn(1, 6, 4)
    covers = losses.cover_steps(torch.tensor([[bounds]], dtype=torch.float32), 6)
    expected = sum(features[0, step] for step in steps) / len(steps)
    assert torch.allclose(losses.pool(features, covers.float())[0, 0], expected, atol=1e-6)


@pytest.mark.parametrize("squared", [False, True])
def test_eq_10_to_12(squared):
    segments, texts, total = torch.randn(4, 6), torch.randn(4, 9), 0.0
    for i, j in np.ndindex(4, 4):
        if i != j:
            q, b = (1 + cosine(segments[i], segments[j])) / 2, (1 + cosine(texts[i], texts[j])) / 2
            total += (q - b) ** 2 if squared else -(b * math.log(q) + (1 - b) * math.log(1 - q))
    assert losses.mutual_contrastive(segments, texts, squared=squared) == pytest.approx(total / 12, rel=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_eq_12_is_finite_for_one_segment_and_for_equal_ones(count):
    segments = torch.ones(count, 6, requires_grad=True)
    loss = losses.mutual_contrastive(segments, torch.ones(count, 9))
    loss.backward()
    assert loss.item() == pytest.approx(0, abs=1e-4)
    assert segments.grad.isfinite().all()


def test_the_two_rival_losses():
    segments, labels, texts, concepts = (
        torch.randn(3, 5),
        torch.tensor([0, 0, 1]),
        *torch.randn(7, 4).split([2, 5]),
    )

    def surprise(logits, right):
        return math.log(sum(math.exp(logit / 0.1) for logit in logits)) - logits[right] / 0.1

    pairs = [surprise([cosine(segments[i], segments[j]) for j in (1 - i, 2)], 0) for i in (0, 1)]
    assert losses.info_nce(segments, labels) == pytest.approx(np.mean(pairs), abs=1e-4)
    mean = concepts.mean(dim=0)
    targets = [torch.tensor([cosine(text - mean, concept - mean) for concept in concepts]) for text in texts]
    each = [surprise([cosine(segments[i], target) for target in targets], labels[i]) for i in range(3)]
    assert losses.label_alignment(segments, labels, texts, concepts) == pytest.approx(np.mean(each), abs=1e-4)


def test_eq_9_and_13_to_17():
    model, texts, (frames, valid, mean) = Csp(PAPER, clip_like(40, 16)), clip_like(3, 16), inputs()
    actions = [(0, 1, 4, 2), (1, 0, 2, 0), (1, 5, 8, 1)]
    bounds = torch.tensor([[[1.0, 4], [0, 0]], [[0, 2], [5, 8]]])
    batch = losses.Batch(frames, valid, mean, bounds, torch.tensor([[2, -1], [0, 1]]))
    found = losses.csp_losses(
        model, batch, texts=texts, losses=Losses(class_scale=100), classifier=Classifier()
    )

    features = signal = model(frames, valid, mean).concept_features.detach()
    convolutions = list(model.localiser.layers)[::2]
    for layer in convolutions:
        padded = F.pad(signal, (0, 0, 1, 1))
        signal = layer.bias + sum(padded[:, tap : tap + 8] @ layer.weight[..., tap].T for tap in range(3))
        signal = signal.sigmoid() if layer is convolutions[-1] else signal.relu()
    mask, truth, class_loss = signal[..., 0].detach(), torch.zeros(2, 8), 0.0
    for video, start, end, label in actions:
        truth[video, start:end] = 1
        votes = sum(mask[video, t] * (100 * texts @ frames[video, t]).softmax(0) for t in range(start, end))
        class_loss -= math.log(votes[label] / mask[video, start:end].sum()) / 3
    segments = torch.stack([features[video, start:end].mean(dim=0) for video, start, end, _ in actions])
    expected = {
        "mask": -(truth * mask.log() + (1 - truth) * (1 - mask).log()).mean().item(),
        "class": class_loss,
        "contrastive": losses.mutual_contrastive(segments, texts[[2, 0, 1]]).item(),
    }
    assert len(convolutions) == 5
    assert {name: loss.item() for name, loss in found.items()} == pytest.approx(expected, rel=1e-4)


def test_the_convolution_block_is_a_convolution():
    block, steps = ConvolutionBlock(4, dropout=0.0, dilation=2), torch.randn(2, 9, 4)
    kernel = block.mix.weight.unflatten(1, (3, 4)).mT
    mixed = F.conv1d(block.norm(steps).mT, kernel, block.mix.bias, padding=2, dilation=2).mT
    assert torch.allclose(block(steps), steps + F.gelu(mixed), atol=1e-5)


def test_likeness_to_neighbours():
    steps = torch.randn(1, 6, 4)
    found = describe_likeness(steps, torch.ones(1, 6, dtype=torch.bool), reach=2)[0, :, :4] / 3
    for t in range(6):
        expected = [cosine(steps[0, t], steps[0, t + k]) if 0 <= t + k < 6 else 0 for k in (-2, -1, 1, 2)]
        assert found[t].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("bounds", [(3.1, 3.3), (10.0, 17.5), (5.0, 45.0), (0.0, 64.0)])
def test_every_action_gets_points_and_exact_boundaries_cost_nothing(bounds):
    model = Csp(Architecture(width=8, localiser="pyramid", levels=4), clip_like(5, 16))
    *_, centres, strides = model(*inputs(64)).proposals
    truth, filled = torch.tensor([[bounds]]), torch.tensor([[True]])
    exact = Proposals(torch.zeros(1, len(centres)), truth.expand(1, len(centres), 2), centres, strides)
    assert losses.assign_actions(exact, truth, filled)[1].any()
    assert losses.boundary_losses(exact, truth, filled)["boundaries"] == 0
    shifted = exact._replace(bounds=exact.bounds + (bounds[1] - bounds[0]) / 2)
    assert losses.boundary_losses(shifted, truth, filled)["boundaries"] == pytest.approx(
        2 / 3 + 1 / 9, rel=1e-4
    )


@pytest.mark.parametrize("share", [0, 0.25, 0.5])
def test_dropout_drops_its_share(share):
    torch.manual_seed(0)
    dropped, kept = drop_out(torch.ones(101, 999), share)
    assert dropped.mean(dim=1).tolist() == pytest.approx([1 - share] * 101, abs=0.07)
    assert kept == 1 - share
