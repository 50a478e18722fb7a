"""Makes `python -m monai.bundle run` behave as a command should."""

import sys
from itertools import pairwise
from pathlib import Path
from types import TracebackType

from fire.parser import DefaultParseValue

from ..errors import InputError, root_cause


def is_active() -> bool:
    """False inside someone else's program, whose arguments and error handling are not ours."""
    return Path(sys.argv[0]).parts[-3:] == ("monai", "bundle", "__main__.py")


def _typed() -> dict[str, str]:
    flags = [
        (*flag.partition("="), following) for flag, following in pairwise([*sys.argv, ""]) if flag.startswith("--")
    ]
    return {
        name[2:].replace("-", "_"): attached if equals else following for name, equals, attached, following in flags
    }


def as_typed(key: str, value: object) -> str | Path:
    """`value` as the user typed it, before Fire read 2024_01 as a number or cut it short at a #."""
    text, typed = str(value), _typed().get(key) if is_active() else None
    if typed and not typed.startswith(("'", '"')) and str(DefaultParseValue(typed)).replace("#", "::") == text:
        text = typed
    return Path(text) if "#" in text else text  # MONAI rewrites # in any string


def set_to_none() -> list[str]:
    """The keys that the user typed with the value None, which MONAI drops."""
    return [key for key, typed in _typed().items() if typed == "None"]


def end_with_one_line(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """An exception hook that digs the cause out of MONAI's wrapping."""
    cause = root_cause(error)
    if not isinstance(cause, InputError | OSError | KeyboardInterrupt):
        sys.__excepthook__(kind, error, traceback)
    message = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
    print("Error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(getattr(cause, "exit_code", 1))
