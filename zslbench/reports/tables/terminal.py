"""Tables, messages and the progress bar on a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.cells import cell_len
from rich.console import Console

from zslbench.reports.tables.table import Table
from zslbench.support import progress

_LOG_EVERY = 30  # seconds between lines where there is no terminal to redraw


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(messages: Iterable[str], *, stderr: bool = False, style: str | None = None) -> None:
    """Print each message as plain text, in a style of rich's if one is given."""
    console = _console(stderr)
    for message in messages:
        console.print(message, style=style, soft_wrap=True)


def show(tables: Iterable[Table]) -> None:
    """A narrow window may wrap a line, but no figure is ever cut."""
    console = _console()
    for table in tables:
        heading, *lines = _aligned(table)
        say([table.title, heading], style="bold")
        console.out(("-" if console.options.ascii_only else "─") * cell_len(heading), *lines, sep="\n")
        say(table.notes, style="dim")
        console.print()


def _aligned(table: Table) -> list[str]:
    """By hand, since rich's own tables take seconds over a few thousand rows."""
    columns = []
    for place, cells in enumerate(zip(table.header, *table.rows, strict=True)):
        texts = [cell if cell.isprintable() else " ".join(cell.split()).replace("\x1b", "") for cell in cells]
        width = max(map(cell_len, texts))
        gaps = (" " * (width - cell_len(text)) for text in texts)
        columns.append(
            [t + gap if place < table.text_columns else gap + t for t, gap in zip(texts, gaps, strict=True)]
        )
    return ["  ".join(line) for line in zip(*columns, strict=True)]


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[None]:
    """Show the enclosed work's progress on standard error, with the time left."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = _console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    left = TextColumn("{task.fields[left]}")
    began = logged = monotonic()
    with Progress(
        *columns, TimeElapsedColumn(), left, console=console, transient=True, disable=not (shown and live)
    ) as bar:
        task = bar.add_task("loading", total=1, left="")

        def listen(fraction: float, label: str) -> None:
            nonlocal began, logged
            now = monotonic()
            if not fraction:  # loading is over, and says nothing about the pace of training
                began = now
            minutes, seconds = divmod(round((now - began) * (1 - fraction) / (fraction or 1)), 60)
            remaining = f"{minutes}:{seconds:02} left" if fraction else ""
            bar.update(task, completed=fraction, description=label, left=remaining)
            if shown and not live and now - logged > _LOG_EVERY:
                logged = now
                console.print(f"{label} {fraction:.0%}, {remaining}", soft_wrap=True)

        with progress.listening(listen):
            yield
