"""All that reaches into MONAI or changes the process, since a config has no other way. See tests/test_command_line.py.

Only `running_workflow` acts inside someone else's program, and it changes nothing there.
"""

import ctypes
import gc
import inspect
import platform
import sys
from itertools import pairwise
from pathlib import Path
from types import TracebackType

import pydicom
import torch
from fire.parser import DefaultParseValue

from .errors import InputError, root_cause

# MONAI adds a bundle's folder to sys.path only after `initialize`, and tells a config nothing of where it lies.
FIND_PACKAGE = (
    "$__import__('site').addsitedir(next(str(frame[0].f_locals['self'].config_root_path.resolve().parent) "
    "for frame in __import__('inspect').stack(0) "
    "if 'config_root_path' in getattr(frame[0].f_locals.get('self'), '__dict__', ())))"
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def running_workflow[Workflow](kind: type[Workflow]) -> Workflow:
    """MONAI gives a config no handle on its own workflow, so this looks up the call stack for it."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("This runs only from a config that a monai.bundle.ConfigWorkflow has loaded.")
    return frame.f_locals["self"]


def activate() -> dict[str, str]:
    """Under `python -m monai.bundle`, once: take over the process, and give the flags as they were typed."""
    if Path(sys.argv[0]).parts[-3:] != ("monai", "bundle", "__main__.py") or sys.excepthook is end_with_one_line:
        return {}
    sys.excepthook = end_with_one_line
    gc.freeze()  # or each full collection, and the exit, walks through all that MONAI has imported
    tune_process()
    flags = ((*flag.partition("="), after) for flag, after in pairwise([*sys.argv, ""]) if flag.startswith("--"))
    return {name[2:].replace("-", "_"): attached if equals else after for name, equals, attached, after in flags}


def tune_process() -> None:
    """For a process of our own."""
    # Anonymisers leave invalid dates and identifiers in most exports; a warning for each would bury the log.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    # A sure network's gradients fall below 1e-38, where Intel's processors compute many times slower.
    torch.set_flush_denormal(True)
    # By default glibc returns each activation to the kernel and faults it in again on the next step.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def as_typed(value: object, typed: str | None) -> str | Path:
    """`value` before Fire read 2024_01 as a number or cut it short at a #."""
    text = str(value)
    if typed and not typed.startswith(("'", '"')) and str(DefaultParseValue(typed)).replace("#", "::") == text:
        text = typed
    return Path(text) if "#" in text else text  # MONAI rewrites # in any string


def end_with_one_line(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """An exception hook that digs the cause out of MONAI's wrapping."""
    cause = root_cause(error)
    if not isinstance(cause, InputError | OSError | KeyboardInterrupt):
        sys.__excepthook__(kind, error, traceback)
    message = str(cause) if isinstance(cause, InputError) else f"{type(cause).__name__}: {cause}"
    print("Error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(getattr(cause, "exit_code", 1))
