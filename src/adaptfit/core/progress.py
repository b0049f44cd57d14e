"""The progress bar behind every `progress=True`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool, total: int, label: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished work. The bar appears on stderr after a second."""
    if not shown:
        yield lambda amount: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, desc=label, delay=1, leave=False, bar_format=layout) as bar:
        yield bar.update
