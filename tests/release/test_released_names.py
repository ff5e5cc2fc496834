"""Released pickles open whatever becomes of the core's private classes."""

import io
import pickle
import pickletools

import pytest

from qlego_core import LegoClassifier, QlegoError
from qlego_core.migrations import released
from tests.release import programs
from tests.support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

PICKLES = sorted(FIXTURES.glob("release-*/**/*.pickle"))


class AfterRenames(pickle.Unpickler):
    """As if every released name of the core were gone, but for those of its blocks."""

    def find_class(self, module, name):
        if not module.startswith("qlego_core"):
            return super().find_class(module, name)
        try:
            return released.resolve(module, name)
        except AttributeError:
            assert module.startswith(("qlego_core.blocks", "qlego_core.features.module")), name
            return super().find_class(module, name)


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pickle_needs_none_of_the_classes_that_it_names(path):
    content = path.read_bytes()
    model, plain = AfterRenames(io.BytesIO(content)).load(), pickle.loads(content)
    assert type(model) is type(plain)
    if path.stem != "unfitted":
        # The manifest holds the hash of every other file.
        found, expected = (each._run.manifest.model_dump() for each in (model, plain))
        for manifest in found, expected:  # Today's `make_block` names the later options too.
            manifest["config"]["options"].pop("backend.tolerance", None)
        assert found == expected


def test_a_new_pickle_names_only_the_estimators_own_class():
    model, x, y = programs.classifier("noisy")
    content = pickle.dumps(model.fit(x, y), protocol=2)
    named = {text for code, text, _ in pickletools.genops(content) if code.name == "GLOBAL"}
    assert {name for name in named if "qlego" in name} == {
        "qlego_core.api.estimator LegoClassifier"
    }
    assert pickle.loads(content).predict_proba(x).tolist() == model.predict_proba(x).tolist()


def test_a_pickle_of_a_later_format_is_refused_by_name():
    with pytest.raises(QlegoError, match="pickled in format 99"):
        LegoClassifier().__setstate__({"_stored": {"format": 99}})


def test_a_name_that_is_gone_serves_only_pickles():
    with pytest.raises(TypeError, match="only opens old pickles"):
        released.resolve("qlego_core.config", "RunConfig")()
