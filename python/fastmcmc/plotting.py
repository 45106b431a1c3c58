"""What every plot shares."""

from types import ModuleType


def pyplot() -> ModuleType:
    """matplotlib's pyplot, loaded on first use."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return matplotlib.pyplot


def plain_text(text: object) -> str:
    """A user's label, safe from being read as mathematics."""
    return str(text).replace("$", r"\$")
