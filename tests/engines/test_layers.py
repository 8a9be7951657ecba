"""Each rewritten call against torch's own, in float64."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from sagsin_cosim.learning.engines.graph import clipping, layers, winograd
from sagsin_cosim.learning.engines.graph.dropout import attention, dropout
from sagsin_cosim.learning.engines.graph.layers import Gathering, Geometry, Sliding
from sagsin_cosim.learning.engines.graph.program import Pass
from sagsin_cosim.learning.engines.graph.winograd import Winograd, best_tile


def random_geometry(rng, **fixed):
    while True:
        pairs = (tuple(rng.integers(low, high, 2).tolist()) for low, high in ((1, 9), (1, 5), (1, 4), (0, 4), (1, 3)))
        geometry = Geometry(*pairs, 1)._replace(**fixed)
        spans = zip(geometry.size, geometry.kernel, geometry.padding, geometry.dilation, strict=True)
        if all(size + 2 * padding > dilation * (kernel - 1) for size, kernel, padding, dilation in spans):
            return geometry


def tensors_for(geometry, rng):
    samples, depth, width = (int(each) for each in rng.integers(1, 6, 3))
    shapes = (samples, depth * geometry.groups, *geometry.size), (width * geometry.groups, depth, *geometry.kernel)
    x, weight, bias = (torch.from_numpy(rng.standard_normal(shape)) for shape in (*shapes, shapes[1][:1]))
    return x.requires_grad_(), weight.requires_grad_(), bias.requires_grad_()


def assert_convolves(layer_for, geometry, rng, clips=True):
    x, weight, bias = tensors_for(geometry, rng)
    expected = functional.conv2d(x, weight, bias, *geometry[2:])
    change = torch.from_numpy(rng.standard_normal(expected.shape))
    wanted = torch.autograd.grad(expected, (x, bias, weight), change, retain_graph=True)

    layer, own = layer_for(x, weight), weight.detach().float().contiguous(memory_format=torch.channels_last)
    arranged = layers.rows_of if layer.takes_rows else torch.clone
    output, kept = layer.forward(arranged(x.detach().float()), own, bias.detach().float())
    *found, term = layer.backward(arranged(change.float()), kept, True, True)
    term.add_to(moved := own.clone()[None], -0.5, 0.9)
    term.add_to(alone := torch.full_like(own, torch.nan)[None], 1, 0)
    pairs = zip(
        (output, *found, alone[0], moved[0]),
        (arranged(expected), arranged(wanted[0]), *wanted[1:], 0.9 * weight - 0.5 * wanted[2]),
        strict=True,
    )
    for ours, torchs in pairs:
        torch.testing.assert_close(ours.double(), torchs.detach(), atol=1e-4, rtol=1e-4, msg=f"{geometry}")
    if clips:
        each = [torch.autograd.grad(expected[i], weight, change[i], retain_graph=True)[0] for i in range(len(x))]
        by_sample, factors = clipping.of_term(term, len(x)), torch.arange(1.0, len(x) + 1)
        np.testing.assert_allclose(by_sample.squares, [g.square().sum() for g in each], rtol=1e-4, atol=1e-9)
        by_sample.weighted(factors).add_to(alone, 1, 0)
        torch.testing.assert_close(alone[0].double(), sum(map(torch.mul, each, factors)), atol=1e-4, rtol=1e-4)


def test_a_gathered_convolution_is_torchs_for_any_geometry():
    rng = np.random.default_rng(0)
    tiny = itertools.product([(1, 1), (2, 2), (1, 3)], [(1, 1), (3, 3)], [(1, 1), (2, 2)], [(1, 1)], [(1, 1)], [1])
    for geometry in [*itertools.starmap(Geometry, tiny), *(random_geometry(rng) for _ in range(200))]:
        assert_convolves(lambda x, _, g=geometry: Gathering(g, len(x), False), geometry, rng)


def test_a_sliding_convolution_is_torchs_for_any_geometry(monkeypatch):
    monkeypatch.setattr(clipping, "_MOST_PATCH_VALUES", 200)
    rng = np.random.default_rng(1)
    for geometry in (random_geometry(rng, groups=int(rng.integers(1, 4))) for _ in range(100)):
        assert_convolves(lambda *_, g=geometry: Sliding(g), geometry, rng)


@pytest.mark.parametrize("tile", [2, 4])
@pytest.mark.parametrize("chunk_values", [1, 2**12, 2**21])
def test_winograds_convolution_is_torchs_for_any_size_and_padding(tile, chunk_values, monkeypatch):
    monkeypatch.setattr(winograd, "_CHUNK_VALUES", chunk_values)
    rng = np.random.default_rng(tile)
    for geometry in (random_geometry(rng, kernel=(3, 3), stride=(1, 1), dilation=(1, 1)) for _ in range(12)):
        assert_convolves(
            lambda x, w, g=geometry: Winograd(g, len(x), tile, x.shape[1] + len(w)), geometry, rng, clips=False
        )


def test_winograds_convolution_rounds_about_as_much_as_a_plain_one():
    geometry, generator = Geometry((16, 16), (3, 3), (1, 1), (1, 1), (1, 1), 1), torch.Generator().manual_seed(0)
    x, weight = (torch.randn(shape, generator=generator) for shape in ((10, 64, 16, 16), (64, 64, 3, 3)))
    assert best_tile(geometry, 10, 64, 64) == 4
    exact = functional.conv2d(x.double(), weight.double(), padding=1)
    assert (
        Winograd(geometry, 10, 4, 128).forward(layers.rows_of(x), weight, None)[0] - layers.rows_of(exact)
    ).norm() < 2e-6 * exact.norm()


def test_a_blank_patch_gives_exactly_zero_before_a_bias_that_is_zero():
    x, weight = torch.zeros(1, 3, 8, 8), torch.rand(2, 3, 3, 3)
    x[..., 0, 0] = 0.7
    layer = Winograd(Geometry((8, 8), (3, 3), (1, 1), (1, 1), (1, 1), 1), 1, 4, 5)
    assert layer.forward(layers.rows_of(x), weight, torch.zeros(2))[0].count_nonzero() == 2 * 4


def test_the_live_taps_by_hand():
    def live(size, stride):
        return Geometry((size, size), (3, 3), (stride, stride), (1, 1), (1, 1), 1).live_taps()[0]

    assert [live(1, 1), live(2, 2), live(2, 1), live(3, 2)] == [slice(1, 2), slice(1, 3), slice(0, 3), slice(0, 3)]


def test_a_norm_is_not_too_low_where_a_samples_rows_cancel():
    inputs, deltas = torch.rand(1, 200).repeat(2, 1) * 1e3, torch.rand(1, 200).repeat(2, 1)
    deltas[1] *= -1 + 2**-14
    exact = (deltas.double().T @ inputs.double()).square().sum().item()
    assert clipping.of_term(layers.Outer(inputs, deltas), 1).squares.item() == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("p", [0.5, 0.1, 2**-10, 0.999])
def test_dropout_keeps_its_share_and_its_gradient_has_the_same_mask(p):
    x = (torch.rand(50, 8, 50, 50) + 1).contiguous(memory_format=torch.channels_last).requires_grad_()
    run = Pass(3)
    first, second = dropout(x, p, run), dropout(x, p, run)
    assert abs((first == 0).double().mean() - p) < 5 * (p * (1 - p) / x.numel()) ** 0.5
    assert abs(((first == 0) & (second == 0)).double().mean() - p * p) < 5 * (p * p * (1 - p * p) / x.numel()) ** 0.5
    torch.testing.assert_close(first, x * (first != 0) / (1 - p))
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], (first != 0) / (1 - p))
    assert torch.equal(first, dropout(x, p, Pass(3))) and not torch.equal(first, dropout(x, p, Pass(4)))


@pytest.mark.parametrize("masking", ["none", "causal", "flags", "addends"])
def test_attention_is_torchs_where_nothing_drops(masking):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2, 3, length, 4, generator=generator, requires_grad=True) for length in (5, 6, 6)]
    flags = torch.rand(2, 1, 5, 6, generator=generator) > 0.4
    flags[0, 0, 1] = False  # a query that sees nothing
    mask = {"flags": flags, "addends": torch.rand(flags.shape).masked_fill(~flags, -torch.inf)}.get(masking)
    ours = attention(*inputs, mask, 1e-12, masking == "causal", 0.3, Pass())
    torchs = functional.scaled_dot_product_attention(*inputs, mask, is_causal=masking == "causal", scale=0.3)
    torch.testing.assert_close(ours, torchs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (ours, torchs)))
