"""What a table's cells mean: case, codes for blanks, units, money, totals, dates and offsets."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlego_core import LegoClassifier, QlegoError
from qlego_core.data.reading import arrays_like, from_arrays, read
from qlego_core.data.splitting import split
from tests.data.support import Said, labels, load, load_like, refusal, spec, values, write

ROWS = 60
RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(50, 10, ROWS).round(1)
KIND = np.arange(ROWS) % 4


@pytest.fixture
def table(tmp_path):
    def save(name="t.csv", **columns):
        frame = pd.DataFrame({"size": SIZE, "label": KIND % 2} | columns)
        return write(tmp_path / name, frame.to_csv(index=False))

    return save


@pytest.mark.parametrize(
    "forms",
    [("AA", "Aa", "aa"), ("C", "c", "G"), ("c1ccccc1", "C1CCCCC1", "CCO"), ("mW", "MW", "W")],
)
def test_values_that_differ_in_case_stay_apart_as_features_labels_and_groups(table, forms):
    cells = np.array(forms)[np.arange(ROWS) % 3]
    found = load(path := table(form=cells))
    assert values(found.data)[:3, 1:].sum(axis=0).tolist() == [1, 1, 1]
    np.testing.assert_array_equal(values(load_like(path, found)), values(found.data))
    assert len(set(read(spec(path, group_column="form"), 0).groups)) == 3
    trained = load(path := table(label=cells))
    assert labels(trained.data) == labels(load_like(path, trained, labelled=True)) == list(cells)


def test_a_rare_genotype_is_no_slip_but_a_stray_capital_is(table):
    genotypes = ["AA"] * 44 + ["Aa"] * 15 + ["aa"]
    animals = ["Cat", "DOG"] + ["cat", "dog"] * 29
    corpus = read(spec(table(genotype=genotypes, label=animals)), 0, said := Said())
    assert (set(corpus.frame["genotype"]), corpus.labels) == ({"AA", "Aa", "aa"}, ("cat", "dog"))
    assert said.warned("'Cat', 'DOG' are read as 'cat', 'dog'")


def test_test_data_keeps_a_class_that_is_rare_in_it(table):
    test = table("test.csv", size=SIZE + 0.01, label=["C"] + ["c"] * (ROWS - 1))
    found = load(table(label=np.array(["C", "c"])[KIND % 2]), test_data=test)
    assert labels(found.data.take(found.test))[:2] == ["C", "c"]


@pytest.mark.parametrize(("header", "start"), [("id,label\n", 0), ("row,label\n", 1), ("", 0)])
def test_a_label_files_ids_may_be_row_numbers_in_any_order(tmp_path, header, start):
    np.save(tmp_path / "x.npy", SIZE[:, None])
    rows = "".join(f"{n + start},{KIND[n]}\n" for n in np.random.default_rng(0).permutation(ROWS))
    found = load(tmp_path / "x.npy", labels=write(tmp_path / "y.csv", header + rows))
    assert labels(found.data) == KIND.tolist()
    shuffled_frame = write(tmp_path / "y.csv", ",label\n" + rows)
    assert "pandas' index" in refusal(tmp_path / "x.npy", labels=shuffled_frame)


@pytest.mark.parametrize("code", [-200, -999, -9999, 9999, 999.9, -99, 1e20])
def test_a_code_for_a_missing_value_stops_the_run_until_it_is_settled(table, code):
    path = table(size=np.where(np.arange(ROWS) < 5, code, SIZE))
    message = refusal(path)
    assert f"--missing {code:.15g}" in message and "--missing none" in message
    assert values(load(path, missing="none").data)[0, 0] == np.float32(code)
    for missing in (code, f"Size={code}"):
        found = load(path, missing=missing)
        assert values(found.data)[0, 0] == np.float32(found.schema.columns[0].fill)
        np.testing.assert_array_equal(values(load_like(path, found)), values(found.data))


def test_a_coded_target_loses_its_row_and_a_class_is_never_a_code(table):
    path = table(label=np.where(np.arange(ROWS) < 5, -200, SIZE[::-1]))
    assert "-200 is in 5 rows of the column 'label'" in refusal(path, task="regression")
    assert len(load(path, task="regression", missing=-200).data) == ROWS - 5
    assert load(table(label=KIND % 2 * 2 - 1), missing=-1).schema.labels == (-1, 1)
    assert "'sise'" in refusal(path, missing="sise=0")


def test_an_arrays_codes_are_found_and_filled_too():
    x = np.column_stack([np.where(np.arange(ROWS) < 5, -999, SIZE), KIND])
    with pytest.raises(QlegoError, match='missing="-999"'):
        from_arrays(x, KIND % 2)
    found = split(from_arrays(x, KIND % 2, missing=-999), 0, Said())
    assert values(found.data).min() == 0
    np.testing.assert_array_equal(values(arrays_like(x, found.schema)), values(found.data))


@given(st.integers(0, 2**32 - 1))
def test_ordinary_columns_hold_no_codes(seed):
    random = np.random.default_rng(seed)
    columns = [
        random.poisson(3, 200),
        random.lognormal(0, 1.5, 200).round(),
        random.normal(0, 5, 200).round(),
        random.uniform(100, 200, 200).round() * (random.random(200) < 0.5),
        random.integers(0, 256, 200) * (random.random(200) < 0.1),
        random.choice([-1, 0, 1], 200),
        random.normal(90, 9, 200).round().clip(max=99),
    ]
    assert len(from_arrays(np.column_stack(columns), np.arange(200) % 2)) == 200


@pytest.mark.parametrize(
    ("form", "unit"),
    [("{} CC", "CC"), ("{}kg", "kg"), ("{} km/h", "km/h"), ("{} °C", "°C"), ("{} m²", "m2")],
)
def test_numbers_with_a_unit_are_numbers(table, form, unit):
    found = load(table(size=[form.format(size) for size in SIZE]), said := Said())
    np.testing.assert_array_equal(values(found.data)[:, 0], np.float32(SIZE))
    assert f"numbers in {unit}" in said.notes
    np.testing.assert_array_equal(values(load_like(table("bare.csv"), found)), values(found.data))
    with pytest.raises(QlegoError, match=f"not a number in {unit}"):
        load_like(table("other.csv", size=[f"{size} lb" for size in SIZE]), found)


@pytest.mark.parametrize("forms", [("{} kg", "{} lb"), ("${}", "€{}"), ("{} mW", "{} MW")])
def test_mixed_units_are_refused(table, forms):
    cells = [forms[n % 2].format(size) for n, size in enumerate(SIZE)]
    assert "mixes the units" in refusal(table(size=cells))


@pytest.mark.parametrize("cells", [("1st", "2nd", "3rd"), ("2 years", "10+ years", "< 1 year")])
def test_codes_that_start_with_digits_stay_categories(table, cells):
    assert len(load(table(rank=cells * 20)).schema.columns[1].categories) == 3


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (("-$397.66", "$3,546.99"), (-397.66, 3546.99)),
        (("$-5", "($1,200.50)", "$(3)", "$ -"), (-5, -1200.5, -3, 0)),
        (("₹19,912", "₹1,25,000"), (19912, 125000)),
        (("-1.234,50 €", "7,25 €"), (-1234.5, 7.25)),
        (("CHF 1'200.50", "CHF -3"), (1200.5, -3)),
        (("R$ 5", "-R$ 7"), (5, -7)),
        (("kr 20,5", "kr -7,25"), (20.5, -7.25)),
        (("$56.7M", "$800K", "$1.2B", "$950"), (56.7e6, 800e3, 1.2e9, 950)),
        (("(12.5%)", "+3%"), (-12.5, 3)),
    ],
)
def test_money_as_spreadsheets_format_it(table, cells, meant):
    found = load(table(money=cells * (ROWS // len(cells))))
    np.testing.assert_allclose(values(found.data)[: len(cells), 1], meant, rtol=1e-6)


SHOPS = [
    f"S{n},{'east' if n < 5 else 'west'},{100 + n * n},{n % 3 + 1},{7 * n + 3}" for n in range(10)
]


@pytest.mark.parametrize(
    "rows",
    [
        [*SHOPS, "Total,,1285,19,345"],
        [*SHOPS, ",Grand total:,1285,1.9,345"],
        [*SHOPS, ",,1285,19,345"],
        [*SHOPS, "Summe,,1285,19,345", "Average,,128.5,1.9,34.5"],
        [*SHOPS[:5], "East total,,530,9,85", *SHOPS[5:], "West total,,755,10,260"],
        ["TOTAL,,1285,19,345", *SHOPS],
        ["Switzerland,,1285,19,345", *SHOPS],
        [*SHOPS, "Mean,,128.5,1.9,34.5", "Std dev,,28,0.9,21", "Min,,100,1,3", "Max,,181,3,66"],
        [*SHOPS, "Total,,1285,19,345", "Source: the statistical office"],
    ],
)
def test_totals_are_no_samples(tmp_path, rows):
    path = write(tmp_path / "t.csv", "\n".join(["shop,region,area,staff,y", *rows]))
    data = load(path, said := Said(), task="regression").data
    assert data.y.ravel().tolist() == [7 * n + 3 for n in range(10)]
    assert "skipped the totals" in said.notes


def test_a_company_called_total_and_a_rating_of_average_stay(table):
    firms, ratings = [f"Firm{n}" for n in range(ROWS - 1)] + ["Total"], ["Good", "Average"] * 30
    assert len(load(table(firm=firms, rating=ratings)).data) == ROWS


DAYS = pd.date_range("2024-01-01", periods=ROWS)


@pytest.mark.parametrize(
    "cells",
    [
        *(
            DAYS.strftime(form)
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d")
        ),
        45_292 + np.arange(ROWS),
        1_704_067_200 + 86_400 * np.arange(ROWS),
    ],
)
def test_dates_are_times_and_no_features(table, cells):
    corpus = read(spec(table(date=cells)), 0)
    assert corpus.times["date"].tolist() == (1_704_067_200 + 86_400 * np.arange(ROWS)).tolist()
    assert (list(corpus.frame), corpus.time_column) == (["size"], None)


QUARTERS = pd.date_range("2001-01-01", periods=ROWS, freq="QS")


@pytest.mark.parametrize(
    "form",
    [
        "%b-%y",
        "%B %Y",
        "%m/%Y",
        "%YM%m",
        "%Y-%b",
        "%A, %B %d, %Y",
        "%d%b%Y",
        "%YQ{}",
        "%Y Q{}",
        "Q{} %Y",
    ],
)
def test_months_and_quarters_are_dates(table, form):
    cells = [day.strftime(form.format(day.quarter)) for day in QUARTERS]
    times = read(spec(table(period=cells)), 0).times["period"]
    assert times.tolist() == [day.timestamp() for day in QUARTERS]


def test_a_word_among_numbers_names_the_flag_that_makes_it_a_blank(table):
    path = table(size=["unknown"] * 3 + SIZE[3:].tolist())
    assert "--missing unknown" in refusal(path)
    assert load(path, missing="unknown").schema.columns[0].categories is None


def test_any_column_may_be_named_as_the_time_or_none(table):
    path = table(step=np.arange(ROWS) / 2, date=DAYS)
    named = read(spec(path, time_column="Step"), 0)
    assert (list(named.frame), list(named.times), named.time_column) == (["size"], ["step"], "step")
    assert read(spec(path, time_column="none"), 0).times == {}
    assert "Did you mean 'step'?" in refusal(path, time_column="stp")
    given = from_arrays(SIZE[:, None], KIND, time=DAYS)
    assert np.diff(given.times[given.time_column]).tolist() == [86_400] * (ROWS - 1)


def test_days_and_months_that_nothing_tells_apart_are_refused_as_times(table):
    cells = [f"{day}/{month}/2024" for day, month in RANDOM.integers(1, 13, (ROWS, 2))]
    assert "day or the month first" in refusal(table(date=cells), time_column="date")


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_signal_on_a_large_offset_keeps_its_detail(form):
    x = np.column_stack([7.2e9 + SIZE, SIZE])
    found = split(from_arrays(form(x), KIND), 0)
    near, plain = values(found.data).T
    np.testing.assert_allclose(near - near[0], SIZE - SIZE[0], atol=1e-4)
    np.testing.assert_array_equal(plain, np.float32(SIZE))
    assert (
        values(arrays_like(form(x[:1]), found.schema)).tolist() == values(found.data)[:1].tolist()
    )
    shown = next(iter(found.schema.shown_cells(values(found.data)[0], 5).values()))
    assert float(shown) == pytest.approx(x[0, 0], abs=0.01)


def test_one_table_says_how_each_column_was_read(table):
    towns = ["Bern", "Oslo", ""] * 20
    load(table(id=np.arange(ROWS), town=towns, seen=DAYS, note="ok"), said := Said())
    lines = [re.split(" {2,}", line.strip()) for line in said.notes.splitlines()[1:8]]
    assert lines == [
        ["column", "role", "type", "missing"],
        ["size", "feature", "numbers"],
        ["label", "label", "2 values"],
        ["id", "id", "numbers"],
        ["town", "feature", "2 categories", "20"],
        ["seen", "date", "dates"],
        ["note", "unused", "text", "it never varies"],
    ]
    load(table(**{f"c{n}": SIZE + n for n in range(100)}), said := Said())
    assert "size, c0, … 99 more  feature  numbers" in said.notes


@pytest.mark.parametrize("code", [99, -9])
def test_a_surveys_code_shows_among_five_answers(table, code):
    assert f"--missing {code}" in refusal(table(answer=[1, 2, 3, 4, 5, code] * 10))


def test_python_refuses_a_row_of_totals():
    frame = pd.DataFrame({"a": [*SIZE, SIZE.sum()], "b": [*KIND, KIND.sum()]})
    with pytest.raises(QlegoError, match=f"totals .* row {ROWS} "):
        from_arrays(frame, np.arange(ROWS + 1) % 2)


def test_a_last_sign_that_equals_the_sum_of_the_others_is_no_total(tmp_path):
    rows = "".join(f"{'ab'[n % 2]},{sign}\n" for n, sign in enumerate([1, -1] * 5 + [1, 1]))
    assert len(load(write(tmp_path / "t.csv", "town,label\n" + rows)).data) == 12


def test_an_estimator_takes_the_codes_and_keeps_them_for_predictions():
    x = np.column_stack([np.where(np.arange(ROWS) < 5, -999, SIZE), SIZE[::-1]])
    model = LegoClassifier(head="linear", epochs=1, missing=-999).fit(x, KIND % 2)
    coded, blank = model.predict_proba([[-999, 50], [np.nan, 50]])
    np.testing.assert_allclose(coded, blank)
