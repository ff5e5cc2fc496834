"""Finding a template or quantum function, and working out how to call it."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pennylane as qml

from qlego_core import QlegoError, setting

MAX_WEIGHTS = 50_000

Shape = tuple[int, ...]
Source = str | Callable[..., Any]

_INPUTS = ("features", "inputs")
_LAYERS = ("n_layers", "k")
_DEFAULT_SHAPE = "layers,qubits,3"


@dataclass(frozen=True)
class Ansatz:
    """A function with the shape of each argument that takes weights. It runs `repeats` times."""

    name: str
    function: Callable[..., Any]
    shapes: dict[str, Shape]
    repeats: int
    arguments: dict[str, Any]

    @property
    def size(self) -> int:
        return self.repeats * sum(math.prod(shape) for shape in self.shapes.values())

    def record(self, weights: Any, inputs: Any, qubits: int) -> Any:
        """The tape that it makes of `size` flat weights, and of the encoder's angles."""
        takes = signature(self.function).parameters
        offered = dict.fromkeys(_INPUTS, inputs) | {"wires": list(range(qubits))}
        fixed = {name: value for name, value in offered.items() if name in takes} | self.arguments
        start, tapes = 0, []
        for _ in range(self.repeats):
            trained = {}
            for name, shape in self.shapes.items():
                trained[name] = weights[start : (start := start + math.prod(shape))].reshape(shape)
            tapes.append(qml.tape.make_qscript(self.function)(**trained, **fixed))
        gates = [operation for tape in tapes for operation in tape.operations]
        return qml.tape.QuantumScript(gates, tapes[-1].measurements)


def find_ansatz(
    template: Source, shape: str | None, arguments: str | None, *, layers: int, qubits: int
) -> Ansatz:
    """The head's three options, resolved."""
    function = _function(template)
    name = template if isinstance(template, str) else getattr(function, "__name__", "The function")
    given = _parse_arguments(arguments)
    free = [p for p in signature(function).parameters if p not in ("wires", *_INPUTS, *given)]
    trained = [parameter for parameter in free if parameter.endswith("weights")] or free[:1]
    if shape is None and hasattr(function, "shape"):
        shapes = _own_shapes(function, given, layers, qubits)
    else:
        shapes = [_parse_shape(shape or _DEFAULT_SHAPE, layers, qubits)]
    if len(trained) != len(shapes):
        raise QlegoError(
            f"{name} has {len(trained)} arguments for weights, and {len(shapes)} shapes for them. "
            "Write it as `def ansatz(weights, wires)`, or leave head.shape to a template."
        )
    by_name = dict(zip(trained, shapes, strict=True))
    ansatz = Ansatz(name, function, by_name, 1 if takes_layers(function, shape) else layers, given)
    if ansatz.size > MAX_WEIGHTS:
        raise QlegoError(
            f"{name} would have {ansatz.size:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            f"Lower {setting('qubits')} or {setting('layers')}."
        )
    return ansatz


def takes_layers(template: Source, shape: str | None) -> bool:
    """Whether the number of layers sizes its weights. If not, it is how often the function runs."""
    if shape is None and hasattr(function := _function(template), "shape"):
        return not signature(function.shape).parameters.keys().isdisjoint(_LAYERS)
    return "layers" in (shape or _DEFAULT_SHAPE)


def _function(template: Source) -> Any:
    if isinstance(template, str):
        template = _import(template) if ":" in template else _template(template)
    return template.func if isinstance(template, qml.QNode) else template


def _template(name: str) -> Any:
    templates = {
        known: template
        for known, template in vars(qml.templates).items()
        if isinstance(template, type) and issubclass(template, qml.operation.Operator)
    }
    if name in templates and "weights" in signature(templates[name]).parameters:
        return templates[name]
    trainable = sorted(known for known, template in templates.items() if hasattr(template, "shape"))
    if name in templates:
        problem = f"The template {name} has no argument called weights."
    else:
        nearest = get_close_matches(name, trainable, 1, cutoff=0.5)
        problem = f"Unknown template {name!r}." + "".join(f" Did you mean {n!r}?" for n in nearest)
    raise QlegoError(
        f"{problem} Choices: {', '.join(trainable)}. For any other, write a quantum function "
        "that calls it, and give head.template=module:function."
    )


def _import(name: str) -> Any:
    # The `qlego` command, unlike `python`, doesn't look in the current folder by itself.
    sys.path.append(str(Path.cwd()))
    try:
        function = resolve_name(name)
    except Exception as error:
        raise QlegoError(
            f"head.template={name} failed to import: {type(error).__name__}: {error}. "
            "For the function f in ansatz.py in this folder, write ansatz:f."
        ) from error
    finally:
        sys.path.remove(str(Path.cwd()))
    if not callable(function):
        raise QlegoError(f"head.template={name} is a {type(function).__name__}, not a function.")
    return function


def _parse_arguments(text: str | None) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        example = setting("head.arguments", '{"ranges": [1, 2]}')
        raise QlegoError(f"head.arguments={text} is not a JSON object. Write it like {example}.")
    return arguments


def _parse_shape(text: str, layers: int, qubits: int) -> Shape:
    words = [word.strip() for word in text.strip("()[], ").split(",")]
    sizes = {word: int(word) for word in words if word.isdecimal() and int(word)}
    sizes |= {"layers": layers, "qubits": qubits}
    if not sizes.keys() >= set(words):
        raise QlegoError(
            f"head.shape={text} must list positive numbers and the words layers and qubits, "
            "like layers,qubits,2."
        )
    return tuple(sizes[word] for word in words)


def _own_shapes(function: Any, given: dict[str, Any], layers: int, qubits: int) -> list[Shape]:
    """What its `shape` method says."""
    by_layers = dict.fromkeys(_LAYERS, layers)
    known = dict.fromkeys(("n_wires", "n_rotations"), qubits) | by_layers | given
    takes = signature(function.shape).parameters
    if missing := [name for name in takes if name not in known]:
        raise QlegoError(
            f"The shape of {function.__name__}'s weights depends on {', '.join(missing)}. "
            "Give that in head.arguments, or give head.shape."
        )
    try:
        shapes = function.shape(**{name: known[name] for name in takes})
    except ValueError as error:
        raise QlegoError(f"{function.__name__} doesn't fit {qubits} qubits: {error}") from error
    return shapes if isinstance(shapes, list) else [shapes]
