"""Whatever is typed or saved as settings, the answer is a result or a `QlegoError`."""

import json
from contextlib import suppress

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qlego_core import Noise, QlegoError, registry
from qlego_core.circuit.noise import CHANNELS, noise_spec
from qlego_core.cli.assemble import command
from qlego_core.cli.main import main
from qlego_core.registry.options import by_kind, resolve_options
from qlego_core.runs.config import parse_assignments
from tests.support import QUICK, refusal, write_blobs

EDGES = ["", "0", "-1", "0.01", "1", "2", "1e39", "1e999", "nan", "9" * 30, "9" * 5000, "١", "none"]
WORDS = st.sampled_from([*EDGES, "true", "ring", "theorem3", "[]", "\0", "."]) | st.text(max_size=8)
RATES = st.lists(WORDS | st.just(";"), max_size=5).map(lambda words: f"[{' '.join(words)}]")
NAMES = st.sampled_from([*CHANNELS, "readout_bias"]) | WORDS
KEYS = sorted({flag.opts[0][2:] for flag in command.params} - {"out"})
SCALARS = WORDS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(WORDS, v, max_size=2), max_leaves=3
)
BLOCKS = [entry for entry in registry.entries() if entry.info and entry.info.options]


def toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{toml(k)} = {toml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


@settings(max_examples=400)
@given(st.lists(st.tuples(NAMES, WORDS | RATES).map("=".join), max_size=3).map(",".join))
def test_noise_is_refused_or_reads_back_the_same(spec):
    with suppress(QlegoError):
        noise = Noise.parse(spec)
        again = noise_spec(noise)
        assert noise_spec(Noise.parse(again)) == again


@settings(max_examples=300)
@given(st.sampled_from(BLOCKS), st.data())
def test_an_option_is_refused_or_has_its_declared_type(block, data):
    option = data.draw(st.sampled_from(block.info.options))
    key = data.draw(st.just(f"{block.kind}.{option.name}") | WORDS)
    with suppress(QlegoError):
        typed = by_kind(parse_assignments([f"{key}={data.draw(WORDS)}"]))[block.kind]
        resolved = resolve_options(block.kind, block.name, block.info.options, typed)
        assert all(isinstance(resolved[name], option.type) for name in typed)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_a_config_is_planned_or_refused_in_words(tmp_path, chosen):
    base = {"data": str(write_blobs(tmp_path / "blobs.npz")), "qubits": 3, "head": "reupload"}
    lines = (f"{key} = {toml(value)}\n" for key, value in (base | chosen).items())
    (config := tmp_path / "run.toml").write_text("".join(lines), encoding="utf-8")
    result = CliRunner().invoke(main, ["assemble", "--config", str(config), "--dry-run"])
    assert result.exit_code in (0, 1)
    assert "unexpected" not in result.stderr


@pytest.mark.parametrize(
    "text",
    ["a = " + "[" * 5000 + "]" * 5000, "set" + ".a" * 5000 + " = 1"],
    ids=["lists", "tables"],
)
def test_a_deeply_nested_config_is_refused(text, tmp_path):
    (tmp_path / "deep.toml").write_text(text)
    assert "too deeply" in refusal("assemble", "--config", tmp_path / "deep.toml")


def test_a_rate_that_would_overflow_is_refused():
    assert "--lr 1e+39 would overflow" in refusal("assemble", *QUICK, "--lr", "1e39")
