"""Finding, listing and parsing gin configs. Nothing here imports TensorFlow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from zoo.errors import InputError, ZooError

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the configs inside the package; a checkout holds them beside it.
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_INCLUDE = re.compile(r"""^include\s+['"](.+?)['"][ \t]*(?:#.*)?$""", re.MULTILINE)


@dataclass(frozen=True)
class Listing:
    """A bundled config: `summary` is its first comment, and `score` its "# Score:" line."""

    name: str
    task: str
    summary: str
    score: str


def find_config(config: str | PathLike[str]) -> Path:
    """The file that a path or a bundled name stands for."""
    path = Path(config)
    for candidate in (path, BUNDLED / f"{path}.gin", BUNDLED / path):
        if candidate.suffix == ".gin" and candidate.is_file():
            return candidate
    raise InputError(config, "is neither a .gin file nor a bundled config; see `zoo list`")


def bundled_configs() -> list[Listing]:
    """The bundled configs that name a task, the defaults first."""
    listings = []
    for path in sorted(BUNDLED.rglob("*.gin"), key=lambda path: (len(path.parts), path.stem)):
        whole = "\n".join(text for _, text in _sections(path))
        own = path.read_text(encoding="utf-8")
        if tasks := re.findall(r"^train\.task\s*=\s*@(?:[\w.]+\.)?(\w+)", whole, re.MULTILINE):
            name = path.relative_to(BUNDLED).with_suffix("").as_posix()
            summary = re.match(r"#\s*(.*)", own)
            score = re.search(r"^#\s*Score:\s*(.*)", own, re.MULTILINE)
            listings.append(
                Listing(name, tasks[-1].lower(), *(m[1] if m else "" for m in (summary, score)))
            )
    return listings


@contextmanager
def parsed(config: str | PathLike[str], bindings: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """Holds a config and further bindings in gin, and nothing else, for the length of a block.

    Yields:
        The text of every bound value, by the full name of its parameter.
    """
    import gin

    sections: list[tuple[Path | str, str]] = list(_sections(find_config(config)))
    extra = [bindings] if isinstance(bindings, str) else bindings
    sections += [(f"--gin {line!r}", line.strip()) for line in extra]
    gin.clear_config()
    try:
        for source, text in sections:
            try:
                gin.parse_config(text)
            except Exception as error:  # gin passes on whatever its tokenizer or an import raises.
                line = re.search(r"line (\d+)", str(error))
                where = f"line {line[1]}: " if line and isinstance(source, Path) else ""
                raise InputError(source, where + first_line(error)) from error
        try:
            gin.finalize()
        except ValueError as error:
            raise InputError(config, first_line(error)) from error
        # gin's public listing shortens names by what else happens to be imported.
        bound = {
            f"{scope}/{selector}.{parameter}".lstrip("/"): repr(value)
            for (scope, selector), values in gin.config._CONFIG.items()
            for parameter, value in values.items()
        }
        with gin.unlock_config():  # A module that is imported later may register more names.
            yield bound
    finally:
        gin.clear_config()


def first_line(error: BaseException) -> str:
    """An error's own message, without the call sites that gin appends to it."""
    text = error.args[0] if isinstance(error, KeyError) and error.args else error
    return str(text).strip().partition("\n")[0] or type(error).__name__


def _sections(path: Path, parents: tuple[Path, ...] = ()) -> Iterator[tuple[Path, str]]:
    """A config's text in order, with its includes resolved and its line numbers kept."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(path, f"cannot be read: {error}") from error
    chain, start = (*parents, path.resolve()), 0
    for include in _INCLUDE.finditer(text):
        yield path, "\n" * text.count("\n", 0, start) + text[start : include.start()]
        yield from _sections(_included(include[1], chain), chain)
        start = include.end()
    yield path, "\n" * text.count("\n", 0, start) + text[start:]


def _included(name: str, chain: tuple[Path, ...]) -> Path:
    """A user's file looks beside itself first, so their `parts.gin` can include the bundled one."""
    beside = [] if chain[-1].is_relative_to(BUNDLED) else [chain[-1].parent, Path.cwd()]
    for folder in (*beside, BUNDLED):
        if (folder / name).is_file() and (folder / name).resolve() not in chain:
            return folder / name
    raise ZooError(f"{chain[-1]}: includes {name!r}, which is missing or includes it in turn")
