"""Errors that are the user's to fix."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A wrong file, row or key. The message names it and says what to do."""


Complain = Callable[[InputError], None]
"""Takes a problem that reading could step over. `check` collects them; everything else stops at the first."""


def refuse(error: InputError) -> None:
    raise error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Blame `path` for whatever a library raises while it decodes the file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Correct the path, or restore the file.")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # decoders raise anything from EOFError to KeyError on a damaged file
        raise InputError(f"{path} cannot be read as {kind} ({error}). Replace it with a sound copy.") from error


def root_cause(error: BaseException) -> BaseException:
    """The error inside MONAI's wrapping."""
    while not isinstance(error, InputError) and error.__cause__:
        error = error.__cause__
    return error


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise an `InputError` itself where MONAI has wrapped one."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(cause := root_cause(error), InputError):
            raise cause from None
        raise


class IncompleteBatch(InputError):
    """Some studies failed, and the results of the others are written."""

    exit_code = 3


class Diverged(InputError):
    """Training produced numbers that are not finite."""


class NotAccepted(InputError):
    """The verdict of `accept` on an update that did not pass everywhere."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code
