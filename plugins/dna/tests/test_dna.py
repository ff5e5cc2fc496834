import gzip
import random
import textwrap
from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from qlego_core import setting
from qlego_core.data.reading import arrays_like, from_arrays
from qlego_core.data.splitting import split
from qlego_dna.negatives import dinucleotide_shuffle
from qlego_dna.onehot import OneHotSequences
from qlego_dna.sequences import MAX_BASES
from tests.data.support import (
    Said,
    assert_same,
    labels,
    load,
    load_like,
    refusal,
    values,
    write,
)


def random_dna(number, length=30, seed=0):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (number, length))
    return ["".join(row) for row in letters]


def fasta(sequences, prefix="peak"):
    return "".join(f">{prefix}{i} chr1\n{text}\n" for i, text in enumerate(sequences))


DNA = random_dna(12)
CLASSES = ["bound", "free"] * 6


def one_hot(sequences, length):
    vectors = {base: np.eye(4)[i] for i, base in enumerate("ACGT")} | {
        "N": [0.25] * 4,
        " ": [0] * 4,
    }
    return np.array([[vectors[base] for base in text.upper().ljust(length)] for text in sequences])


def test_one_hot_has_quarters_for_n_and_zeros_for_padding():
    x = OneHotSequences(["acgN", "U"], 5)[np.array([1, 0])]
    np.testing.assert_array_equal(x, one_hot(["T", "ACGN"], 5))


@given(
    sequences=st.lists(st.text("ACGTNacgtn", min_size=1, max_size=40), min_size=3, max_size=6),
    width=st.integers(1, 50),
    line_end=st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n"]),
    start=st.sampled_from(["", "\ufeff", "\n"]),
    name=st.sampled_from(["any.fa", "any.FASTA", "any.fa.gz", "any.txt", "any.seq"]),
)
def test_any_fasta_comes_back_as_written(tmp_path_factory, sequences, width, line_end, start, name):
    text = fasta("\n".join(textwrap.wrap(sequence, width)) for sequence in sequences)
    content = (start + text.replace("\n", line_end)).encode()
    path = tmp_path_factory.getbasetemp() / name
    write(path, gzip.compress(content) if name.endswith(".gz") else content)
    data = load(path, negatives="shuffle").data
    expected = one_hot(sequences, max(map(len, sequences)))
    np.testing.assert_array_equal(values(data)[: len(sequences)], expected)
    assert data.ids[0] == "peak0"


@given(st.text("ACGTN", max_size=60), st.integers(0, 2**32))
def test_a_shuffle_keeps_the_ends_and_the_count_of_every_pair(sequence, seed):
    shuffled = dinucleotide_shuffle(sequence, random.Random(seed))
    assert Counter(pairwise(shuffled)) == Counter(pairwise(sequence))
    assert (shuffled[:1], shuffled[-1:]) == (sequence[:1], sequence[-1:])


def test_shuffles_are_uniform_over_all_that_keep_the_pairs():
    sequence = "ACAGCCAGA"
    orders = {f"A{''.join(middle)}A" for middle in permutations(sequence[1:-1])}
    allowed = {text for text in orders if Counter(pairwise(text)) == Counter(pairwise(sequence))}
    rng = random.Random(0)
    drawn = Counter(dinucleotide_shuffle(sequence, rng) for _ in range(4000))
    assert set(drawn) == allowed
    assert len(allowed) > 5
    assert chisquare(list(drawn.values())).pvalue > 0.001


def test_a_shuffle_is_in_its_sources_split_and_follows_the_seed(tmp_path):
    path = write(tmp_path / "p.fa", fasta(random_dna(50)))
    found = load(path, negatives="shuffle")
    assert labels(found.data) == [1] * 50 + [0] * 50
    for rows, size in ((found.train, 32), (found.validation, 8), (found.test, 10)):
        assert (rows[:size] + 50).tolist() == rows[size:].tolist()
    assert load(path, negatives="shuffle").data.digest == found.data.digest
    assert load(path, negatives="shuffle", seed=1).data.digest != found.data.digest


@pytest.mark.parametrize("negatives", ["shuffle", "negatives.fa"])
def test_negatives_reach_all_three_splits_of_the_data(tmp_path, monkeypatch, negatives):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "negatives.fa", fasta(random_dna(12, seed=9), "n"))
    for seed, name in enumerate(("train", "val", "test")):
        write(tmp_path / "d" / f"{name}.fa", fasta(random_dna(4, seed=seed), name))
    found = load("d", negatives=negatives)
    for rows in (found.train, found.validation, found.test):
        assert np.bincount(found.data.y[rows]).tolist() == [4, 4]


def test_negatives_never_apply_to_test_data(tmp_path):
    path = write(tmp_path / "p.fa", fasta(DNA))
    positives = write(tmp_path / "t/positives.fa", fasta(random_dna(3, 40, seed=1)))
    write(tmp_path / "t/negatives.fa", fasta(random_dna(2, seed=2)))
    found = load(path, negatives="shuffle", test_data=tmp_path / "t")
    assert labels(found.data.take(found.test)) == [0, 0, 1, 1, 1]
    assert found.schema.shape == (40, 4)
    assert "never applies" in refusal(path, negatives="shuffle", test_data=positives)


def test_positives_alone_get_the_suggestion_to_shuffle(tmp_path):
    seq = "FoldID\tEventID\tseq\tBound\n" + "".join(f"A\te{i}\t{s}\t1\n" for i, s in enumerate(DNA))
    for name, text in (("p.fa", fasta(DNA)), ("p.seq", seq), ("p.txt", "\n".join(DNA))):
        assert "--negatives shuffle" in refusal(write(tmp_path / name, text))
        assert len(load(tmp_path / name, negatives="shuffle").data) == 24


def test_a_file_a_class_and_a_sequence_column_read_the_same(tmp_path):
    write(tmp_path / "d/bound.fa", fasta(DNA[:6]))
    write(tmp_path / "d/free.fasta.gz", gzip.compress(fasta(DNA[6:]).encode()))
    rows = "".join(f"{CLASSES[i // 6]}\t{s.lower()}\t{i / 7}\n" for i, s in enumerate(DNA))
    assert_same(load(write(tmp_path / "d.tsv", "Class\tprobe\tgc\n" + rows)), load(tmp_path / "d"))


BY_ID = [(f"peak{i}", CLASSES[i]) for i in reversed(range(12))]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(CLASSES),
        "\n".join(["state", *CLASSES]),
        "name;state\n" + "".join(f"{id_};{label}\n" for id_, label in BY_ID),
        "label,gc,peak\n" + "".join(f"{label},0.5,{id_}\n" for id_, label in BY_ID),
        "".join(f"{id_} chr1\t{label}\n" for id_, label in [*BY_ID, ("other", "free")]),
        "".join(f"{id_} {label}\n" for id_, label in BY_ID),
        ",0\n" + "".join(f"{row},{label}\n" for row, label in enumerate(CLASSES)),
    ],
    ids=["in order", "header", "by id", "more columns", "whole titles", "spaces", "from pandas"],
)
def test_a_label_file_beside_a_fasta_goes_by_id_or_else_in_order(tmp_path, text):
    found = load(write(tmp_path / "d.fa", fasta(DNA)), labels=write(tmp_path / "l.txt", text))
    assert labels(found.data) == CLASSES


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (BY_ID[1:], "no label for 1 sample"),
        ([*BY_ID, ("peak0", "free")], "row 14, column 'id': 'peak0' is also in row 13"),
        ([(f"x{id_}", label) for id_, label in BY_ID], "has the ids of"),
        ([("peak11", ""), *BY_ID[1:]], "row 2, column 'label': the label is blank"),
    ],
)
def test_a_label_file_that_doesnt_fit_is_refused(tmp_path, rows, message):
    path = write(tmp_path / "l.csv", "id,label\n" + "".join(f"{a},{b}\n" for a, b in rows))
    assert message in refusal(write(tmp_path / "d.fa", fasta(DNA)), labels=path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (fasta([*DNA, "MKVLE"]), "record 13 ('peak12'): 'L' at position 4 is not a base"),
        (fasta(["", *DNA]), "record 1 ('peak0'): the sequence is empty"),
        (fasta(["A" * (MAX_BASES + 1)]), "the limit is 100,000"),
        ("ACGT\n" + fasta(DNA), "is not FASTA"),
    ],
    ids=["protein", "empty", "too long", "no title"],
)
def test_what_isnt_dna_is_refused_by_record(tmp_path, text, message):
    assert message in refusal(write(tmp_path / "d.fa", text), negatives="shuffle")


def test_new_sequences_are_padded_and_never_cut(tmp_path):
    trained = load(write(tmp_path / "d.fa", fasta(DNA)), negatives="shuffle")
    for text, length in (("ACGU", 30), ("ACGR" * 10, 40)):
        x = values(load_like(write(tmp_path / "new.fa", fasta([text])), trained))
        np.testing.assert_array_equal(
            x, one_hot([text.replace("U", "T").replace("R", "N")], length)
        )


def titled(title):
    signs = [int(n < 4) for n in range(12)]
    words = ["neg", "pos"]
    rows = (f">{title.format(n=n, y=y, word=words[y])}\n{DNA[n]}\n" for n, y in enumerate(signs))
    return "".join(rows), signs


@pytest.mark.parametrize(
    ("title", "column"),
    [
        (" contig{n},+,{n}0,29; class:{y}", None),
        ("s{n} [Label={y}] strand=+", None),
        ('s{n} state="{y}"', "state"),
        ("chr1:{n}-900|{y}", "2"),
        ("{y}", "1"),
        ("{word}_{n}", "prefix"),
    ],
)
def test_a_class_in_the_titles_is_used_and_never_made_positive(tmp_path, title, column):
    text, signs = titled(title)
    path, said = write(tmp_path / "d.fa", text), Said()
    assert load(path, **{"label_column": column} if column else {}).data.y.tolist() == signs
    assert not column or f"{column!r} (with " in refusal(path)
    assert labels(load(path, said, negatives="shuffle").data) == signs + [0] * 4
    assert said.warned("seems to have labels already", "its own 8 negatives")


def test_a_column_of_signs_keeps_its_negatives_unless_it_is_dropped(tmp_path):
    path = write(tmp_path / "d.seq", "".join(f"{s}\t{n % 2}\n" for n, s in enumerate(DNA)))
    said = Said()
    assert labels(load(path, said, negatives="shuffle").data) == [0, 1] * 6 + [0] * 6
    assert said.warned("seems to have labels already", f"add {setting('drop_columns', '2')}.")
    assert labels(load(path, negatives="shuffle", drop_columns=2).data) == [1] * 12 + [0] * 12


def test_titles_give_groups_and_targets_and_a_strand_is_no_label(tmp_path):
    rows = (f">s{n} chr=c{n // 2} strand={'+-'[n % 2]} kd={n}.5\n{s}\n" for n, s in enumerate(DNA))
    path, said = write(tmp_path / "d.fa", "".join(rows)), Said()
    data = load(path, task="regression", label_column="kd", group_column="chr").data
    assert (data.y[3, 0], data.groups[3]) == (3.5, "c1")
    load(path, said, negatives="shuffle")
    assert not said.warnings


@pytest.mark.parametrize(
    ("name", "top"), [("d.fa", "; by hand\n"), ("d.txt", "# hg38\n\n#\n"), ("d.fa", "Our peaks\n")]
)
def test_comments_in_a_fasta_are_skipped(tmp_path, name, top):
    path = write(tmp_path / name, top + fasta(DNA).replace("chr1\n", "chr1\n; a note\n", 1))
    clean = load(write(tmp_path / "clean.fa", fasta(DNA)), negatives="shuffle")
    assert_same(load(path, negatives="shuffle"), clean)


def test_dna_may_be_strings_a_column_or_one_hot(tmp_path):
    dna = random_dna(12)
    found = split(from_arrays(dna, CLASSES), 0)
    x = values(found.data)
    for form in (np.array(dna), pd.Series(dna), pd.DataFrame({"s": dna}), x, x.swapaxes(1, 2)):
        np.testing.assert_array_equal(values(arrays_like(form, found.schema)), x)
    np.save(tmp_path / "x.npy", x.astype(bool))
    np.testing.assert_array_equal(values(load_like(tmp_path / "x.npy", found)), x)


def test_a_class_at_the_end_of_a_fasta_id_or_in_brackets(tmp_path):
    signs, kinds = ["neg", "pos"] * 6, ["Mus spretus", "Mus musculus"] * 6
    records = enumerate(zip(signs, kinds, random_dna(12), strict=True))
    path = write(
        tmp_path / "s.fa", "".join(f">s{n}_{s} [organism={k}]\n{t}\n" for n, (s, k, t) in records)
    )
    assert labels(load(path, label_column="suffix").data) == signs
    assert labels(load(path, label_column="organism").data) == kinds
    found = load(path, said := Said(), negatives="shuffle")
    assert labels(found.data) == [0, 1] * 6 + [0] * 6
    assert said.warned("labels already")


def test_elk1_trains_on_shuffles_and_tests_on_its_own_file(shared_data):
    folder = shared_data / "elk1"
    found = load(
        folder / "train_positives.seq.gz", negatives="shuffle", test_data=folder / "test.seq.gz"
    )
    assert found.data.x.shape == (2 * 5084 + 1000, 101, 4)
    assert np.bincount(found.data.y[found.test]).tolist() == [500, 500]


def test_jund_windows_keep_their_ids_and_their_rare_class(shared_data):
    found = load(shared_data / "jund/chr22_windows.csv.gz")
    assert (len(found.data), found.data.y.sum(), found.data.y[found.test].sum()) == (34527, 146, 29)
    assert found.data.ids[0].startswith("chr22:")


def test_uci_pads_its_promoters_with_tabs(tmp_path):
    rows = "".join(f"{'+-'[n % 2]},S{n},\t\t{text}\n" for n, text in enumerate(DNA))
    found = load(write(tmp_path / "promoters.data", rows), label_column=1)
    assert (found.data.kind, labels(found.data)) == ("sequence", ["+", "-"] * 6)


def test_a_label_file_gives_targets_by_id(tmp_path):
    listed = "id,affinity\n" + "".join(f"peak{n},{n / 4}\n" for n in reversed(range(12)))
    reads, targets = write(tmp_path / "r.fa", fasta(DNA)), write(tmp_path / "r.csv", listed)
    found = load(reads, labels=targets, task="regression")
    assert found.data.y.ravel().tolist() == [n / 4 for n in range(12)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"labels": "y.npy", "negatives": "shuffle"}, "positives alone"),
        ({"negatives": "shufle"}, "takes 'shuffle' or a file"),
        ({"negatives": "x.npy"}, "x.npy isn't DNA"),
    ],
)
def test_negatives_that_dont_fit_are_refused(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.eye(12))
    np.save("y.npy", np.arange(12) % 2)
    assert message in refusal(write(tmp_path / "p.fa", fasta(DNA)), **flags)
