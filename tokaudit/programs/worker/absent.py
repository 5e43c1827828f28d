"""Notes which imports find nothing, and tells whether one of them caused an error, however that is worded."""

import importlib.util
import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

_ASKS_FOR_A_PACKAGE = re.compile(r"install|import|requir|need|missing|not (?:available|found)", re.IGNORECASE)
_MOST_LINKS = 10

_unfound: set[str] = set()


class _LastFinder:
    """Python asks it only for what every real finder lacks."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if "." not in name and name not in sys.stdlib_module_names:
            _unfound.add(name)


def observe() -> None:
    """Call before importing transformers, which looks for its optional packages once and remembers."""
    sys.meta_path.append(_LastFinder)


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ValueError:  # It is imported, and has no spec.
        return True
    except ImportError:
        return False


def missing_packages(error: BaseException) -> list[str]:
    """The top-level modules whose absence caused this error."""
    names = (name for link in causes(error) for name in _suspects(link))
    return [name for name in dict.fromkeys(names) if not is_installed(name)]


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and each one that it rewords. A bug in a fallback has a context too, but does not reword it."""
    for _ in range(_MOST_LINKS):
        yield error
        if not (earlier := error.__cause__ or error.__context__) or not (error.__cause__ or _is_deliberate(error)):
            return
        error = earlier


def _suspects(error: BaseException) -> list[str]:
    if isinstance(error, ImportError) and error.name:
        return [error.name.partition(".")[0]] if isinstance(error, ModuleNotFoundError) else []
    if isinstance(error, NameError):  # try: import jieba / except ImportError: pass
        return [error.name] if error.name in _unfound else []
    said = str(error)[:2000]
    if isinstance(error, AttributeError) and "'NoneType'" in said:  # except ImportError: jieba = None
        frame, line = _origin(error)
        used = re.findall(r"(?<![\w.])(\w+)\.", line)
        return [name for name in used if name in _unfound and frame and frame.f_globals.get(name, ...) is None]
    if isinstance(error, ImportError) or (_ASKS_FOR_A_PACKAGE.search(said) and _is_deliberate(error)):
        words = {*re.findall(r"\w+", re.sub(r"\S*[/\\]\S*", "", said).lower().replace("-", "_"))}
        # Other errors quote their input, and any word can be the name of a package.
        if isinstance(error, ImportError) or words & {"install", "installed", "package", "library", "module"}:
            return sorted(name for name in _unfound if words & {name.lower(), f"py{name.lower()}"})
    return []


def _is_deliberate(error: BaseException) -> bool:
    if isinstance(error, ImportError | SystemExit):
        return True
    # A template's refusal is raised on purpose too, but a template imports nothing.
    return not type(error).__module__.startswith("jinja2") and _origin(error)[1].startswith(("raise ", "assert "))


def _origin(error: BaseException) -> tuple[FrameType | None, str]:
    """The frame that raised, and its line of source."""
    for frame, number in list(traceback.walk_tb(error.__traceback__))[-1:]:
        return frame, linecache.getline(frame.f_code.co_filename, number or 0).strip()
    return None, ""
