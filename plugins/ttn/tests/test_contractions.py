"""Each layout's forward pass against quimb's own contraction of the network that it exports."""

import numpy as np
import pytest
import quimb.tensor as qtn
import torch

from qlego_ttn import genome
from qlego_ttn.images import SlidingImage
from qlego_ttn.layout import Design
from qlego_ttn.matrix import Matrix
from qlego_ttn.motifs import Motifs
from qlego_ttn.sequences import SlidingSequence

each_seed = pytest.mark.parametrize("seed", range(5))


def started(layout, x, seed):
    with torch.no_grad():
        layout.start(x, torch.Generator().manual_seed(seed))
        layout.halfway()
    return layout


def contracted(network, *vectors):
    """The network with a vector on each of its first sites."""
    ends = (qtn.Tensor(vector, [network.site_ind(site)]) for site, vector in enumerate(vectors))
    return qtn.tensor_contract(*network, *ends, optimize="greedy").data


def assert_same_values_and_gradients(layout, x, expected):
    features = layout(x)[:, : layout.design.width]
    torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-4)
    ours, theirs = (
        torch.autograd.grad(output.sin().sum(), list(layout.parameters()))
        for output in (features, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)


@each_seed
def test_sequences_of_unequal_lengths_with_unknown_bases(seed):
    random = np.random.default_rng(seed)
    window, bond, width = (int(n) for n in random.integers([2, 1, 1], 6))
    vectors = torch.cat([torch.eye(4), torch.full((1, 4), 0.25)])
    sequences = [vectors[random.integers(5, size=n)] for n in (window + 4, window, window + 1)]
    x = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    design = Design(kind="sequence", shape=x.shape[1:], bond=bond, window=window, width=width)
    layout = started(SlidingSequence(design, window), x, seed)
    network = layout.network()

    def features(sequence):
        strands = (sequence, sequence.flip(0, 1))
        places = range(len(sequence) - window + 1)
        scores = [contracted(network, *s[at : at + window]) for s in strands for at in places]
        return torch.log(torch.stack(scores).mean(dim=0) + 1e-6)

    assert_same_values_and_gradients(layout, x, torch.stack([features(s) for s in sequences]))


@each_seed
def test_a_bank_of_motifs_is_its_diagonal_train(seed):
    random = np.random.default_rng(seed)
    window, bond = (int(n) for n in random.integers(2, 6, 2))
    vectors = torch.cat([torch.eye(4), torch.full((1, 4), 0.25)])
    sequences = [vectors[random.integers(5, size=n)] for n in (window + 4, window)]
    x = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    design = Design(kind="sequence", shape=x.shape[1:], bond=bond, window=window, width=2)
    layout = started(Motifs(design, window, 2), x, seed).requires_grad_(False)
    layout.chosen = torch.tensor([bond - 1, 0])
    network = layout.network()
    for sequence, features in zip(sequences, layout(x), strict=True):
        strands, places = (sequence, sequence.flip(0, 1)), range(len(sequence) - window + 1)
        scores = [contracted(network, *s[at : at + window]) for s in strands for at in places]
        torch.testing.assert_close(features[:2], torch.stack(scores).mean(dim=0).log1p())


def test_repeats_stand_out_from_random_dna_on_either_strand():
    random = np.random.default_rng(0)
    copy = np.array(["ACGT".index(base) for base in genome._ALU[40:140]])
    copy[random.choice(100, 8)] = random.integers(4, size=8)
    bases = np.stack([copy, 3 - copy[::-1], [1, 0] * 50, *random.integers(4, size=(50, 100))])
    x = torch.eye(4)[bases]
    assert genome.alu(x)[:2].tolist() == [1, 1]
    assert genome.alu(x)[2:].mean() < 0.02
    # (CA)ₙ has two triplets, 49 times each.
    assert genome.repetitiveness(x)[2] == pytest.approx(np.log(64 * 48 / 97), abs=1e-3)
    assert genome.repetitiveness(x)[3:].mean() == pytest.approx(0, abs=0.05)


def test_composition_counts_each_sequences_own_bases():
    sequences = [torch.eye(4)[["ACGT".index(b) for b in bases]] for bases in ("CGCGA", "GCAT")]
    x = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True)
    design = Design(kind="sequence", shape=(5, 4), bond=2, window=3, width=1)
    expected = torch.tensor([[4 / 5, np.log(1 + 40)], [2 / 4, 0]]).float()
    torch.testing.assert_close(started(SlidingSequence(design, 3), x, 0)(x)[:, 1:], expected)


@each_seed
def test_a_sequence_train_is_a_likelihood_ratio(seed):
    """Over all windows of random bases, its mean is 1."""
    design = Design(kind="sequence", shape=(9, 4), bond=3, window=4, width=5)
    dense = started(SlidingSequence(design, 4), None, seed).network().to_dense().view(4**4, 5)
    assert dense.min() > 0
    torch.testing.assert_close(dense.mean(dim=0), torch.ones(5))


@each_seed
def test_images(seed):
    random = np.random.default_rng(seed)
    window, bond, width = (int(n) for n in random.integers([2, 1, 1], 6))
    x = torch.tensor(random.normal(size=(2, 1 + seed % 2 * 2, window + 2, window + 1))).float()
    design = Design(kind="image", shape=x.shape[1:], bond=bond, window=window, width=width)
    layout = started(SlidingImage(design, window), x, seed)
    network = layout.network()
    *pixel, feature = network.site_inds
    patches = layout.prepare(x).unfold(2, window, 1).unfold(3, window, 1).movedim(1, 3)
    patches = qtn.Tensor(patches.flatten(1, 2), ["sample", "place", *pixel])
    response = qtn.tensor_contract(*network, patches, output_inds=["sample", "place", feature]).data
    expected = torch.log((response + layout.bias).square().mean(dim=1) + 1e-4)
    assert_same_values_and_gradients(layout, x, expected)


@pytest.mark.parametrize("bond", [1, 3, 64])
def test_compressing_the_filters_loses_no_more_than_the_singular_values_say(bond):
    design = Design(kind="image", shape=(3, 9, 9), bond=bond, window=5, width=6)
    layout = SlidingImage(design, 5).requires_grad_(False)
    layout.start(torch.ones(2, 3, 9, 9), torch.Generator().manual_seed(0))
    bank = layout.filters().detach().clone()
    with torch.no_grad():
        layout.halfway()
    assert layout.network().max_bond() == min(bond, 15)
    unfoldings = (bank.numpy().reshape(rows, -1) for rows in (3, 15, 75))
    lost = [(np.linalg.svd(matrix, compute_uv=False)[bond:] ** 2).sum() for matrix in unfoldings]
    # The bounds of Eckart and Young, and of Oseledets.
    assert max(lost) - 1e-5 <= (layout.filters() - bank).square().sum() <= sum(lost) + 1e-5


@pytest.mark.parametrize(("columns", "width"), [(1, 1), (7, 5), (404, 16), (2500, 12)])
def test_the_matrix_layout_is_the_dense_matrix_wherever_relu_is_idle(columns, width):
    x = torch.rand(3, columns, generator=torch.Generator().manual_seed(0))
    design = Design(kind="table", shape=(columns,), bond=3, window=None, width=width)
    layout = started(Matrix(design), x, 0).requires_grad_(False)
    layout.mean.zero_()
    for core in layout.cores:
        core.abs_()
    for bias in layout.biases:
        bias.zero_()
    dense = layout.network().to_dense()
    torch.testing.assert_close(layout(x), (x * layout.gain).float() @ dense[:, :columns].T)
    assert not layout(-x).any()
