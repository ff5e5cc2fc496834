import shutil

import pytest

from tests.release.programs import RELEASE


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(RELEASE / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
