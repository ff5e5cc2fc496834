"""Lend installed distributions to a new environment, to spare it gigabytes of downloads.

    python lend.py ENVIRONMENT REQUIREMENT...

It gets what the requirements declare, and what those declare in turn, and nothing else, so an
undeclared import still fails. qlego's own distributions are never lent. The links lie beside the
environment, where pip counts them as installed but never removes or overwrites them.
"""

import sys
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def closure(requirements: Iterable[str]) -> set[str]:
    waiting = [Requirement(text) for text in requirements]
    seen: set[tuple[str, str]] = set()
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        for extra in ("", *wanted.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, metadata.requires(name) or ())
                waiting += (n for n in needs if not n.marker or n.marker.evaluate({"extra": extra}))
    return {name for name, _ in seen}


def lend(environment: Path, requirements: Iterable[str]) -> None:
    names = (name for name in closure(requirements) if not name.startswith("qlego-learn"))
    found = map(metadata.distribution, names)
    tops = {file.parts[0]: each for each in found for file in each.files or ()}
    lent = environment.with_name("lent")
    lent.mkdir()
    for top in tops.keys() - {"..", "__pycache__"}:
        (lent / top).symlink_to(str(tops[top].locate_file(top)))
    site = sysconfig.get_path("purelib", vars={"base": str(environment)})
    Path(site, "lent.pth").write_text(f"{lent}\n")


if __name__ == "__main__":
    lend(Path(sys.argv[1]).resolve(), sys.argv[2:])
