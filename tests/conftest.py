import sys

import pytest

from qlego_core import registry

# Released plugins lie there, with tests of their own.
collect_ignore = ["fixtures"]


@pytest.fixture
def install_plugin(tmp_path_factory, monkeypatch):
    """Make a distribution visible as pip would: its code on the path, and its entry point."""
    modules = []

    def install(distribution, source=None, *, folder=None, entry_point=None):
        module = distribution.replace("-", "_")
        site = tmp_path_factory.mktemp("site")
        info = site / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[qlego]\n{entry_point or module} = {module}\n")
        if source is not None:
            (site / f"{module}.py").write_text(source)
        for path in filter(None, (site, folder)):
            monkeypatch.syspath_prepend(path)
        modules.append(module)
        registry.entries.cache_clear()

    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
        del sys.modules[name]
    registry.entries.cache_clear()
