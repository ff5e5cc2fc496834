"""The light records that hooks return. Nothing here imports a block."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

API_VERSION = 1

Kind = Literal["feature", "encoder", "head", "backend"]
KINDS: tuple[Kind, ...] = ("feature", "encoder", "head", "backend")

DataKind = str
# What a feature block takes unless it says otherwise. No kind is ever added here.
DATA_KINDS: tuple[DataKind, ...] = ("table", "image", "sequence")

OptionValue = bool | int | float | str | None


@dataclass(frozen=True)
class Option:
    """One `--set KIND.NAME=VALUE`, passed to the block's constructor as a keyword.

    Parameters
    ----------
    name : str
        The keyword.
    type : type
        `bool`, `int`, `float` or `str`. A value that is typed as text is converted to it.
    default : bool, int, float, str or None
        None leaves the choice to the block.
    help : str
        One line, for ``qlego describe``.
    choices : tuple of str, optional
        The only values that it takes.
    words : tuple of str, optional
        What it takes besides values of its type, such as "auto" for a number. * is any text.
    minimum, maximum : float, optional
        The range of a number, with both ends included.
    local : bool, default False
        Whether it describes this machine (a GPU, say) and not the model. It is then no part of a
        cache key, and `load` leaves it at its default.

    Examples
    --------
    >>> from qlego_core import Option
    >>> Option("window", int, 5, "Samples that are averaged", minimum=1).default
    5
    """

    name: str
    type: type[bool] | type[int] | type[float] | type[str]
    default: OptionValue
    help: str
    _: KW_ONLY
    choices: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    local: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    name: str
    target: str
    api_version: int
    requires: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BlockInfo(Record):
    """What listing needs to know of a block.

    Parameters
    ----------
    name : str
        What users type to choose it.
    summary : str
        One line, for ``qlego list-blocks``.
    target : str
        ``module:Class``, imported only when the block is used.
    api_version : int
        The number that the plugin was written for, as a literal.
    options : tuple of Option, optional
        The keywords of its constructor.
    inputs : tuple of str, optional
        The kinds of data that a feature block takes: by default tables, images and sequences.
    requires : tuple of str, optional
        The distributions that must be installed.

    Examples
    --------
    >>> from qlego_core import BlockInfo, Option
    >>> info = BlockInfo(
    ...     name="smooth", summary="A moving average", target="smoothing.block:Smooth",
    ...     api_version=1, options=(Option("window", int, 5, "Samples that are averaged"),),
    ... )
    >>> info.inputs
    ('table', 'image', 'sequence')
    """

    summary: str
    options: tuple[Option, ...] = ()
    inputs: tuple[DataKind, ...] = DATA_KINDS


@dataclass(frozen=True, kw_only=True)
class ReaderInfo(Record):
    """A file format, as the hook `qlego_data` declares it.

    Parameters
    ----------
    name : str
        The reader's name in messages.
    target : str
        ``module:function``, imported on first use and called as ``function(path, context)``. It
        returns a DataFrame, an array, a mapping of named arrays or a `Dataset`, or with
        `one_sample`, the sample. `context.progress` has `note` and `warn`.
    endings : tuple of str
        The endings that it takes, in lower case, such as ``".wav"`` or ``".csv.gz"``.
    kind : str or None
        The kind of data that it gives: any name that a feature block lists among its `inputs`.
        None if that depends on the file.
    one_sample : bool, default False
        Whether a file holds one sample. qlego then reads a folder for each class, or a table of
        paths, and reads a file again whenever its sample is needed.
    claims : str, optional
        ``module:function``, called with a path, that says whether the file is in this format.
        A reader that says so is preferred to one that goes by the ending alone.
    takes_columns : bool, default False
        Whether it honours ``context.use_columns``, the names given as `--use-columns`, itself.
    api_version, requires
        As for `BlockInfo`.

    Examples
    --------
    >>> from qlego_core import ReaderInfo
    >>> reader = ReaderInfo(
    ...     name="xyz", target="molecules:read", api_version=1,
    ...     endings=(".xyz",), kind="molecule", one_sample=True,
    ... )
    >>> reader.kind
    'molecule'
    """

    endings: tuple[str, ...]
    kind: DataKind | None
    one_sample: bool = False
    claims: str | None = None
    takes_columns: bool = False


@dataclass(frozen=True, kw_only=True)
class DatasetInfo(Record):
    """A data set that is asked for by name, as the hook `qlego_data` declares it.

    Parameters
    ----------
    name : str
        What users give as the data. It has no dot or slash.
    target : str
        ``module:function``, imported on first use. It takes the run's seed, and returns a labelled
        `Dataset`.
    generated : bool, default False
        Whether it is simulated, which reports then say. The function is then also called with
        None, for data to pre-train on that no seed gives.
    api_version, requires
        As for `BlockInfo`.

    Examples
    --------
    >>> from qlego_core import DatasetInfo
    >>> DatasetInfo(name="rings", target="shapes:rings", api_version=1, generated=True).name
    'rings'
    """

    generated: bool = False


@dataclass(frozen=True, kw_only=True)
class KindInfo(Record):
    """A kind of data that a plugin owns, as the hook `qlego_data` declares it.

    Parameters
    ----------
    name : str
        What readers give as their `kind`, and feature blocks list among their `inputs`.
    target : str
        ``module:Class``, a subclass of `SampleKind`. It is imported whenever data is read, so its
        module should be quick to import.
    api_version, requires
        As for `BlockInfo`.

    Examples
    --------
    >>> from qlego_core import KindInfo
    >>> KindInfo(name="molecule", target="molecules.kind:Molecules", api_version=1).name
    'molecule'
    """


@dataclass(frozen=True, kw_only=True)
class CommandInfo(Record):
    """A subcommand of `qlego`, as the hook `qlego_commands` declares it.

    Parameters
    ----------
    name : str
        What users type after ``qlego``.
    summary : str
        One line, for ``qlego --help``.
    target : str
        ``module:name`` of a `click.Command`, imported only when the command is used.
    api_version, requires
        As for `BlockInfo`.

    Examples
    --------
    >>> from qlego_core import CommandInfo
    >>> CommandInfo(name="plot", summary="Draw a run", target="plots.cli:plot", api_version=1).name
    'plot'
    """

    summary: str
