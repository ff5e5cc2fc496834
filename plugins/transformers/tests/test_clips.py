import numpy as np
import pytest

from qlego_core import QlegoError
from qlego_transformers.files import as_clip

WAVE = 0.3 * np.sin(np.arange(800) / 5)
SHORTS = (WAVE * 2**15).astype(np.int16)
FORMS = {
    "16 bits": SHORTS,
    "16 bits as Python's integers": SHORTS.tolist(),
    "16 bits in 32": SHORTS.astype(np.int32),
    "24 bits": (WAVE * 2**23).astype(np.int32),
    "32 bits": (WAVE * 2**31).astype(np.int32),
    "32 bits in 64": (WAVE * 2**31).astype(np.int64),
    "unsigned 8 bits as Python's integers": (WAVE * 128 + 128).round().astype(int).tolist(),
}


@pytest.mark.parametrize("name", FORMS)
def test_whole_numbers_of_any_width_give_the_same_waveform(name):
    np.testing.assert_allclose(as_clip((FORMS[name], 8000))[0], WAVE, atol=0.005)


def test_a_quiet_24_bit_recording_stays_quiet():
    quiet = (WAVE / 500 * 2**23).astype(np.int32) << 8
    np.testing.assert_allclose(as_clip((quiet, 8000))[0], WAVE / 500, atol=1e-6)


def test_whole_numbers_on_no_known_scale_are_refused():
    with pytest.raises(QlegoError, match="full scale"):
        as_clip(((WAVE * 2**40).astype(np.int64), 8000))
