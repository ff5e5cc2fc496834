from pathlib import Path

import numpy as np

from qlego_dots.block import DotNet


def test_the_state_that_release_12a4cc8_stored_gives_the_same_features(stored_state):
    state, features = stored_state(Path(__file__).parent / "release-12a4cc8/dotnet.safetensors")
    block = DotNet()
    block.restore(state)
    scans = np.sin(np.arange(4 * 50 * 50) ** 1.1 / 9).reshape(4, 1, 50, 50).astype(np.float32)
    np.testing.assert_allclose(block.transform(scans), features, atol=1e-4)
