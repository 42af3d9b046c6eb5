"""Progress bars, on standard error and only in a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track


def progress_bar[T](steps: Iterable[T], total: int, description: str, *, show: bool = True) -> Iterator[T]:
    console = Console(stderr=True)
    if show and console.is_terminal:
        return iter(track(steps, description, total=total, console=console, transient=True))
    return iter(steps)
