import pytest
from click.testing import CliRunner

from qlego_core.cli.main import main


@pytest.fixture
def qlego(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and give the result with its messages unwrapped."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == code, result.output
        result.told = " ".join(result.stderr.split())
        assert "unexpected" not in result.told, result.told
        return result

    return run
