import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from qlego_core import BlockState, Dataset, FitContext, LegoClassifier, QlegoError, load
from qlego_core.conformance import check_block, checks_for
from qlego_ttn.block import TensorTrain

SMALL = {"feature.steps": 2, "feature.bond": 2, "feature.width": 4}
each_dna_layout = pytest.mark.parametrize("layout", ["motifs", "sliding"])


def dataset(kind, x, y=None):
    y = np.arange(len(x)) % 2 if y is None else y
    return Dataset(kind=kind, x=np.asarray(x, np.float32), y=y, labels=(0, 1))


def fitted(data, seed=0, **options):
    block = TensorTrain(**{"steps": 2} | options)
    block.fit(data, FitContext(width=4, seed=seed))
    return block


def noise(kind, *shape):
    return dataset(kind, np.random.default_rng(0).normal(size=(8, *shape)))


def planted(site, count=800, length=30, one_in=2):
    """Random DNA. Class 1 has `site` at any place, on either strand."""
    random = np.random.default_rng(0)
    bases, y = random.integers(4, size=(count, length)), np.arange(count) % one_in == 0
    for row in np.flatnonzero(y):
        start = random.integers(length - len(site) + 1)
        bases[row, start : start + len(site)] = ["ACGT".index(base) for base in site]
    x = np.eye(4)[bases]
    flipped = random.random(count) < 0.5
    x[flipped] = x[flipped, ::-1, ::-1]
    return dataset("sequence", x, y.astype(int))


def held_out_auc(data, **options):
    """Of logistic regression on the second half, with everything fitted on the first."""
    half = len(data) // 2
    features = fitted(data.take(np.arange(half)), **options).transform(data.x)
    probe = LogisticRegression().fit(features[:half], data.y[:half])
    return roc_auc_score(data.y[half:], probe.decision_function(features[half:]))


@pytest.mark.parametrize("check", checks_for("ttn", options=SMALL), ids=str)
def test_it_conforms(check):
    check()


def test_the_motifs_layout_conforms():
    options = SMALL | {"feature.layout": "motifs"}
    check_block("ttn", options=options, data=planted("ACGTT", count=48))


@pytest.mark.parametrize(
    ("site", "one_in"), [("CACGTGA", 2), ("AGATAAG", 2), ("GGGGCGG", 2), ("TGTTTAC", 10)]
)
@each_dna_layout
def test_it_finds_a_site_that_moves(site, one_in, layout):
    assert held_out_auc(planted(site, one_in=one_in), steps=80, bond=8, layout=layout) > 0.95


def test_motifs_learn_to_prefer_the_middle_where_the_sites_are():
    """Both classes hold the site, and only its place differs."""
    data = planted("AGATAAG", count=400, length=20, one_in=1)
    y = np.arange(400) % 2
    x = np.concatenate([data.x, np.eye(4)[np.random.default_rng(1).integers(4, size=(400, 60))]], 1)
    x[y == 1] = np.roll(x[y == 1], 30, axis=1)
    assert held_out_auc(dataset("sequence", x, y), steps=120, bond=8, layout="motifs") > 0.9


def test_the_report_shows_the_planted_site_as_the_first_logo(tmp_path):
    pytest.importorskip("qlego_dna")
    data = planted("AGATAAG")
    dna = ["".join("ACGT"[base] for base in row) for row in data.x.argmax(axis=2)]
    labels, options = (
        np.array(["free", "$bound"])[data.y],
        {"feature.steps": 80, "feature.bond": 64, "feature.layout": "motifs"},
    )
    model = LegoClassifier(feature="ttn", head="linear", epochs=1, options=options)
    model.fit(dna, labels).save(tmp_path / "run")
    block = load(tmp_path / "run").feature_block
    consensus = "".join("ACGT"[base] for base in block.state().arrays["sites"][0].argmax(axis=1))
    assert "GATAA" in consensus or "TTATC" in consensus
    (figure,) = block.figures().values()
    assert figure.axes[0].get_title() == "1. for class $bound"
    assert "most useful unlike motifs" in (tmp_path / "run/report.html").read_text()
    assert (tmp_path / "run/report/learnt-1.pdf").exists()


def test_the_matrix_layout_cannot_find_a_site_that_moves():
    assert held_out_auc(planted("AGATAAG"), steps=80, layout="matrix") < 0.75


def test_it_tells_stripes_from_grids_at_any_place_and_slope():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    row, column = np.mgrid[:16, :16]
    angle, *phases = random.uniform(0, 2 * np.pi, (3, 200, 1, 1))
    first, second = (
        np.sin(row * np.sin(angle + turn) + column * np.cos(angle + turn) + phase)
        for turn, phase in zip((0, np.pi / 2), phases, strict=True)
    )
    x = first + y[:, None, None] * second + 0.3 * random.normal(size=first.shape)
    assert held_out_auc(dataset("image", x[:, None], y), steps=150) > 0.95


def test_the_matrix_layout_learns_an_exclusive_or_of_columns_in_unlike_units():
    x = np.random.default_rng(0).normal(size=(600, 6))
    y = (x[:, 0] * x[:, 4] > 0).astype(int)
    assert held_out_auc(dataset("table", x * np.logspace(-9, 6, 6), y), steps=150) > 0.9


@each_dna_layout
def test_the_strand_and_the_padding_of_a_sequence_change_nothing(layout):
    data = planted("ACGTT", count=8)
    block, x = fitted(data, layout=layout), data.x
    for same in (x[:, ::-1, ::-1].copy(), np.pad(x, [(0, 0), (0, 9), (0, 0)])):
        np.testing.assert_allclose(block.transform(same), block.transform(x), atol=1e-3)


@each_dna_layout
def test_a_sequence_shorter_than_the_window_is_filled_with_n(layout):
    data = planted("ACGTT", count=8)
    block, short = fitted(data, layout=layout), data.x[:, :3]
    filled = np.pad(short, [(0, 0), (0, 7), (0, 0)], constant_values=0.25)
    np.testing.assert_allclose(block.transform(short), block.transform(filled), atol=1e-4)


def test_a_scan_gives_the_same_features_in_any_unit():
    data = noise("image", 1, 12, 12)
    block = fitted(data)
    amperes = 1e-24 * (data.x + 5)
    np.testing.assert_allclose(block.transform(amperes), block.transform(data.x), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 2, 70), (1, 130, 9)])
def test_images_of_any_size_are_fitted_and_transformed(shape):
    odd, usual = noise("image", *shape), noise("image", 1, 12, 12)
    for source, target in [(odd, odd), (usual, odd), (odd, usual)]:
        features = fitted(source).transform(target.x)
        assert features.shape == (8, 16)
        assert np.isfinite(features).all()


def test_fitting_reads_a_bounded_number_of_sequences():
    x, asked = planted("ACGTT", count=8).x, []

    class Many:
        shape = (1_000_000, *x.shape[1:])

        def __getitem__(self, rows):
            asked.append(len(rows))
            return x[rows % 8]

    fitted(Dataset(kind="sequence", x=Many(), y=np.arange(1_000_000) % 2))
    assert sum(asked) < 40_000


def test_the_result_does_not_depend_on_the_number_of_threads():
    data, threads, states = noise("image", 1, 30, 30), torch.get_num_threads(), []
    for count in (2, 1):
        torch.set_num_threads(count)
        states.append(fitted(data).state().arrays)
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    np.testing.assert_equal(*states)


def test_a_run_exports_a_copy_of_its_network(tmp_path):
    pytest.importorskip("qlego_dna")
    dna, y = ["ACGTACGTTGCA", "TTGACCAGTACC"] * 10, [0, 1] * 10
    options = SMALL | {"feature.window": 5}
    LegoClassifier(feature="ttn", head="linear", epochs=1, options=options).fit(dna, y).save(
        tmp_path / "run"
    )
    trained = load(tmp_path / "run")
    before, network = trained.predict_proba(dna), trained.feature_block.network()
    assert (network.num_tensors, network.max_bond()) == (6, 2)
    for core in network.arrays:
        core *= 0
    np.testing.assert_array_equal(trained.predict_proba(dna), before)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (noise("table", 5), {"layout": "sliding"}, "needs images or sequences"),
        (noise("table", 5), {"layout": "motifs"}, "is for DNA"),
        (noise("table", 5), {"bond": 65}, "Give 64 or less"),
        (noise("table", 5), {"window": 3}, "has no window"),
        (noise("image", 1, 6, 9), {"window": 7}, "Give 6 or less"),
        (noise("sequence", 10_001, 4), {}, "up to 10,000 bases"),
        (dataset("table", np.eye(3), np.zeros(3, int)), {}, 'negatives="shuffle"'),
    ],
)
def test_what_it_cannot_honour_is_refused(data, options, message):
    with pytest.raises(QlegoError, match=message):
        fitted(data, **options)


def test_the_matrix_layout_refuses_samples_of_another_shape():
    with pytest.raises(QlegoError, match=r"shape \(6,\).*fitted on \(5,\)"):
        fitted(noise("table", 5)).transform(noise("table", 6).x)


def test_a_newer_or_damaged_state_is_refused():
    state = fitted(noise("table", 5)).state()
    huge = state.meta["design"] | {"shape": [10**6] * 2}
    for arrays, change, message in [
        (state.arrays, {"version": 3}, "Upgrade"),
        (state.arrays, {"design": huge}, "damaged"),
        ({}, {}, "damaged"),
    ]:
        with pytest.raises(QlegoError, match=message):
            TensorTrain().restore(BlockState(arrays, state.meta | change))
