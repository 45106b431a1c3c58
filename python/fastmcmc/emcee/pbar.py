"""Progress bars."""

from typing import Any


class NoBar:
    def __enter__(self) -> "NoBar":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, count: int) -> None:
        pass


def get_progress_bar(display: bool | str, total: int | None, **kwargs: Any) -> Any:
    """A tqdm bar, of the kind that a string such as "notebook" names; if not `display`, none."""
    if not display:
        return NoBar()
    import tqdm

    kind = f"tqdm_{display}" if isinstance(display, str) else "tqdm"
    return getattr(tqdm, kind)(**{"total": total} | kwargs)
