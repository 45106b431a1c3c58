"""The ways in which tracing stops."""

import ast


class NativeFailure(Exception):
    """The native program cannot stand for the Python function, which must be used instead."""


class Refusal(BaseException):
    """The function does something that is not traced.

    It is no `Exception`, so that library code which catches those cannot hide it.
    """


class LibraryFailure(Refusal):
    """A library call fails here, perhaps only for these values, such as a singular matrix."""


class Restart(BaseException):
    """Run the function again, with these conditionals as guards in place of selects."""

    def __init__(self, *sites: ast.AST | None) -> None:
        self.sites = sites


class Raised(Exception):
    """An exception that Python would raise here too: the only kind that user code may catch."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Unusable:
    """Stands for a value that may be passed around, but that ends the trace if it is used."""

    __slots__ = ("signal",)

    def __init__(self, signal: BaseException) -> None:
        self.signal = signal

    def _stop(self, *_: object) -> bool:
        raise self.signal

    __bool__ = __eq__ = __hash__ = _stop
