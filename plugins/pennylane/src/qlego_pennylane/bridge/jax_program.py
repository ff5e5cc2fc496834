"""Tapes of one structure as one jitted function of their gates' numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from qlego_pennylane.bridge.translation import Engine, Job
from qlego_pennylane.bridge.vectorising import evaluate


class JaxProgram:
    """Outside `jit` a tape is then one dispatch, and inside it a few steps, however many gates."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._jitted = engine, jax.jit(self._results, static_argnums=0)

    def __call__(self, job_of: Callable[[Sequence[Any]], Job], values: Sequence[Any]) -> Any:
        """`job_of` translates the tape with other numbers. It is called only for a new trace."""
        translator = _Translator(job_of)
        try:
            return self._jitted(translator, *values)
        finally:
            del translator.job_of  # JAX keeps a static argument, and the tape may hold tracers

    def _results(self, translator: "_Translator", *values: Any) -> list[Any]:
        translations = []

        def numbers(*tracers: Any) -> list[Any]:
            translation, *arrays = translator.job_of(tracers)
            translations.append(translation)
            return arrays

        arrays = evaluate(jax.make_jaxpr(numbers)(*values), *jax.tree.leaves(values))
        return self._engine.results(Job(translations[0], *arrays))


class _Translator:
    """All are equal to `jax.jit`, since any tape of the structure gives the same trace."""

    def __init__(self, job_of: Callable[[Sequence[Any]], Job]) -> None:
        self.job_of = job_of

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Translator)

    def __hash__(self) -> int:
        return 0
