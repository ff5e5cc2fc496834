"""The states that release 12a4cc8 stored: three of tiny local models, and one of the hub's."""

from pathlib import Path

import numpy as np
import pytest

from qlego_core import Dataset, FitContext, QlegoWarning
from qlego_transformers.block import Pretrained

RELEASE = Path(__file__).with_name("release-12a4cc8")

# The second is longer than either model takes.
TEXTS = np.fromiter(["the card was late", "my train is on time " * 70], object)
SAMPLES = {
    "bert": TEXTS,
    "minilm": TEXTS,
    "wav2vec2": np.fromiter([(np.sin(np.arange(n) / 7) / 10, 16000) for n in (900, 9000)], object),
    "vit": (np.arange(2 * 3 * 16 * 16) ** 2 % 256).reshape(2, 3, 16, 16).astype(np.float32),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stored_state_gives_the_same_features(name, stored_state):
    state, features = stored_state(RELEASE / f"{name}.safetensors")
    block = Pretrained()
    block.restore(state)
    np.testing.assert_allclose(block.transform(SAMPLES[name]), features, atol=1e-4)


def test_a_state_that_truncates_still_does_once_saved_again_and_warns(stored_state):
    state, features = stored_state(RELEASE / "bert.safetensors")
    (block := Pretrained()).restore(state)
    (again := Pretrained()).restore(block.state())
    np.testing.assert_allclose(again.transform(TEXTS), features, atol=1e-4)
    with pytest.warns(QlegoWarning, match=r"Truncated 1 of 2 .* 24 tokens \(ids 1\)"):
        again.review(Dataset(kind="text", x=TEXTS), FitContext(width=4, seed=0).progress)


def test_a_state_of_format_2_keeps_its_prompt_and_windows(stored_state):
    state, features = stored_state(Path(__file__).with_name("state-format-2.safetensors"))
    (block := Pretrained()).restore(state)
    np.testing.assert_allclose(block.transform(TEXTS), features, atol=1e-4)
