"""Boards as the one table that a paper prints: methods down, and data sets across with their protocols."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from math import isnan
from typing import NamedTuple

from zslbench.errors import ZslbenchError, listing, unknown
from zslbench.reports.board import Board, Row, Spread, grouped
from zslbench.reports.leaderboard import Report
from zslbench.reports.quoted import Quoted

# Of a protocol's metrics, the ones that papers print.
_HEADLINES = {"top1", "u", "s", "H", "map", "mSA", "mUA", "mH", "base", "new", "HM"}
_HEADLINES |= {"transfer", "average", "last"}
_MOST_UNFAMILIAR = 4  # metrics of a protocol that is ranked by none of those
_LOWER_IS_BETTER = {"forgetting"}
QUOTED_MARK, VARIED_MARK = "†", "‡"


class Column(NamedTuple):
    """The three headings above a column, from the top."""

    dataset: str
    protocol: str
    metric: str


@dataclass
class Cell:
    """One figure, as text."""

    mean: str
    spread: str = ""
    best: bool = False


@dataclass
class Line:
    """A row of the table. A column in which it has no figure is not among its cells."""

    label: str
    mark: str = ""  # refers to a note
    seeds: str = ""
    cells: dict[Column, Cell] = field(default_factory=dict)


class Section(NamedTuple):
    """Rows that may be compared with each other. Those of a section with a heading stand apart."""

    heading: str
    lines: list[Line]


@dataclass
class PaperTable:
    """What every format of the table is drawn from. None of its text is escaped yet."""

    caption: str
    columns: list[Column]
    sections: list[Section]
    notes: list[str]
    shows_seeds: bool  # in a column, which is needed only if the rows differ in their number


@dataclass
class _Block:
    """The boards of one protocol on one set of data, which differ only in why they are ranked apart."""

    boards: list[Board]
    heading: str
    whole: str = "overall"  # for a sequence, the heading that stands in place of a data set's
    columns: list[Column] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.boards[0].names


def report_for_paper(report: Report, metrics: Sequence[str] = ()) -> PaperTable:
    """All of a report's boards, quoted figures and notes as one table.

    Args:
        report: The leaderboard, as the user filtered it.
        metrics: As for `paper_table`.

    Raises:
        ZslbenchError: If there is no run to show, or no board has one of the metrics.
    """
    if not report.boards:
        raise ZslbenchError(" ".join(["There is no run to make a table of.", *report.notes, *report.faults]))
    known = {metric for board in report.boards for metric in board.rows[0].metrics}
    for metric in metrics:
        if metric not in known:
            raise unknown("metric", metric, known)
    return paper_table(report.boards, report.quoted, report.notes, metrics)


def paper_table(
    boards: Sequence[Board],
    quoted: Sequence[Quoted] = (),
    notes: Sequence[str] = (),
    metrics: Sequence[str] = (),
    title: str = "",
) -> PaperTable:
    """Set boards side by side.

    Runs that a board would not rank together never compete here either: other data or another version of a
    protocol gets columns of its own, and rows that are ranked apart get a section of their own.

    Args:
        boards: At least one. Rows and data sets keep the order in which they first occur.
        quoted: Published tables. Those of their figures that fit a column are shown, below the rest.
        notes: To print under the table, after the boards' own.
        metrics: The metrics to show, under each protocol that has any of them. The default is the few that
            papers print.
        title: To begin the caption with.

    Returns:
        The table, for `zslbench.reports.tables.typeset` to print.
    """
    blocks, said = _blocks(boards)
    for block in blocks:
        block.columns = _columns(block, metrics)
    columns = _by_dataset(blocks, boards)

    sections = []
    for heading in sorted(set(map(_why_apart, boards))):
        found = [(block, board) for block in blocks for board in block.boards if _why_apart(board) == heading]
        lines, variants = _measured_lines(found, boards)
        sections.append(Section(heading, lines))
        said += variants
        if not heading:
            _mark_best(lines, columns)
    said += _board_notes(blocks)
    seeds = {line.seeds for section in sections for line in section.lines}
    shows_seeds = len(seeds) > 1 or not min(seeds).isdecimal()

    lines, sources = _quoted_lines(blocks, quoted)
    if lines:
        sections.append(Section("Quoted: from papers, and not measured here", lines))
    elif quoted:
        sources = ["No quoted figure is for these protocols, metrics and names of data sets."]
    caption = _caption(title, blocks, "" if shows_seeds else min(seeds))
    return PaperTable(caption, columns, sections, [*said, *sources, *notes], shows_seeds)


def _blocks(boards: Sequence[Board]) -> tuple[list[_Block], list[str]]:
    """The blocks, those with the fewest metrics first, and a note on each that its heading does not explain."""

    def conditions(board: Board) -> Hashable:
        contents = tuple((dataset.name, dataset.digest) for dataset in board.datasets)
        return board.protocol.fingerprint, contents, board.splits

    def order(block: _Block) -> tuple[int, int, str, list[float], int]:
        board = block.boards[0]
        name, numbers = _plain_name(board), list(_numeric_options(board).values())
        return len(_usual_metrics(board)), len(name), name, numbers, board.splits

    blocks = sorted((_Block(same, same[0].protocol.name) for same in grouped(boards, conditions)), key=order)
    if len({board.splits for board in boards}) > 1:  # otherwise the caption is enough
        for block in blocks:
            if splits := block.boards[0].splits:
                block.heading += f", {_counted(splits, 'split')}"
    sequences = [block for block in blocks if len(block.names) > 1]
    if len({tuple(block.names) for block in sequences}) > 1:
        for block in sequences:
            block.whole = f"{block.names[0]} to {block.names[-1]}"
    notes = []
    for namesakes in grouped(blocks, lambda block: block.heading):
        uses = Counter(name for block in namesakes for name in block.names)
        ambiguous = [block for block in namesakes if any(uses[name] > 1 for name in block.names)]
        for number, block in enumerate(ambiguous, start=1):
            block.heading += f" ({number})"
            board = block.boards[0]
            contents = ", ".join(f"{dataset.name} ({dataset.digest[:8]})" for dataset in board.datasets)
            notes.append(f"{block.heading} is version {board.protocol.version}, on the data {contents}.")
    for same in grouped(sequences, lambda block: tuple(block.names)):
        protocols = " and ".join(block.heading for block in same)
        notes.append(f"The order of learning under {protocols} is {', '.join(same[0].names)}.")
    return blocks, notes


def _plain_name(board: Board) -> str:
    """The protocol's name without its options."""
    return board.protocol.name.partition(":")[0]


def _numeric_options(board: Board) -> dict[str, float]:
    """Such as the number of shots, which the name leaves out if it is the default."""
    return {key: value for key, value in board.protocol.options.items() if type(value) in (int, float)}


def _usual_metrics(board: Board) -> list[str]:
    metrics, main = board.protocol.metrics, board.protocol.main_metric
    shown = _HEADLINES if main in _HEADLINES else {main, *metrics[:_MOST_UNFAMILIAR]}
    return [metric for metric in metrics if metric in shown]


def _columns(block: _Block, asked: Sequence[str]) -> list[Column]:
    """A sequence has columns for each of its data sets, and then for the whole."""
    board = block.boards[0]
    metrics = [metric for metric in asked if metric in board.rows[0].metrics] or _usual_metrics(board)
    if len(block.names) == 1:
        return [Column(block.names[0], block.heading, metric) for metric in metrics]
    scores = board.rows[0].first.scores
    by_dataset = [metric for metric in metrics if all(metric in scores.get(name, ()) for name in block.names)]
    main = board.protocol.main_metric if board.protocol.main_metric in metrics else metrics[-1]
    overall = [metric for metric in metrics if metric == main or metric not in by_dataset]
    return [
        *(Column(name, block.heading, metric) for name in block.names for metric in by_dataset),
        *(Column(block.whole, block.heading, metric) for metric in overall),
    ]


def _by_dataset(blocks: list[_Block], boards: Sequence[Board]) -> list[Column]:
    """All columns, grouped by data set. Those for a whole sequence follow the last of its data sets."""
    datasets = dict.fromkeys(name for board in boards for name in board.names)
    place: dict[str, float] = {name: position for position, name in enumerate(datasets)}
    for block in blocks:
        if len(block.names) > 1:
            place.setdefault(block.whole, max(place[name] for name in block.names) + 0.5)
    columns = [column for block in blocks for column in block.columns]
    return sorted(columns, key=lambda column: (place[column.dataset], column.dataset))


def _measured_lines(
    found: list[tuple[_Block, Board]], boards: Sequence[Board]
) -> tuple[list[Line], list[str]]:
    """A line for each method, or for each of its variants where one board has several, and notes on them."""
    lines, notes = [], []
    entries = [(block, row) for block, board in found for row in board.rows]
    position = {id(row): place for place, row in enumerate(row for board in boards for row in board.rows)}
    entries.sort(key=lambda entry: position[id(entry[1])])
    for of_method in grouped(entries, lambda entry: entry[1].method):
        variants = grouped(of_method, lambda entry: entry[1].label)
        if len(variants) > 1 and len({id(block) for block, _ in of_method}) == len(of_method):
            lines.append(_line(of_method[0][1].method, of_method, VARIED_MARK))
            *rarer, commonest = sorted(variants, key=len)
            where = (f"{same[0][1].label} for {_places([block for block, _ in same])}" for same in rarer)
            notes.append(
                f"{VARIED_MARK} The row is {'; '.join(where)}; and otherwise {commonest[0][1].label}."
            )
            continue
        for same in variants:
            # One label can stand twice on a board, as when a preset was edited between runs.
            by_block = grouped(same, lambda entry: id(entry[0]))
            for repeat in range(max(map(len, by_block))):
                label = same[0][1].label + (f" #{repeat + 1}" if repeat else "")
                lines.append(_line(label, [rows[repeat] for rows in by_block if repeat < len(rows)]))
    return lines, notes


def _line(label: str, entries: list[tuple[_Block, Row]], mark: str = "") -> Line:
    counts = [row.seeds for _, row in entries]
    line = Line(label, mark, "-".join(map(str, sorted({min(counts), max(counts)}))))
    for block, row in entries:
        for column in block.columns:
            if spread := _spread(
                row, column, is_overall=len(block.names) == 1 or column.dataset == block.whole
            ):
                deviation = "" if spread.std is None else f"{spread.std:.1f}"
                line.cells[column] = Cell(f"{spread.mean:z.1f}", deviation)
    return line


def _spread(row: Row, column: Column, is_overall: bool) -> Spread | None:
    if is_overall:
        return row.metrics.get(column.metric)
    values = [run.scores.get(column.dataset, {}).get(column.metric) for run in row.runs]
    known = [value for value in values if value is not None]
    return Spread.of(known) if len(known) == len(values) else None


def _mark_best(lines: list[Line], columns: list[Column]) -> None:
    """Figures that print alike are equally good."""
    for column in columns:
        cells = [line.cells[column] for line in lines if column in line.cells]
        choose = min if column.metric in _LOWER_IS_BETTER else max
        best = choose((float(cell.mean) for cell in cells), default=None)
        for cell in cells:
            cell.best = float(cell.mean) == best


def _quoted_lines(blocks: list[_Block], tables: Sequence[Quoted]) -> tuple[list[Line], list[str]]:
    """A line for each published method that has a figure in some column, and each source's conditions."""
    fitting = [
        (f"{table.source}. {table.conditions}", by_method)
        for table in tables
        if (by_method := _quoted_cells(table, blocks))
    ]
    sources = list(dict.fromkeys(source for source, _ in fitting))
    numbers = {
        source: str(count) if len(sources) > 1 else "" for count, source in enumerate(sources, start=1)
    }
    lines: list[Line] = []
    for source, by_method in fitting:
        for method, cells in by_method.items():
            has_room = (
                line for line in lines if line.label == method and line.cells.keys().isdisjoint(cells)
            )
            line = next(has_room, None)
            if line is None:
                lines.append(Line(method, QUOTED_MARK + numbers[source], cells=cells))
                continue
            line.cells |= cells
            if numbers[source] not in line.mark.removeprefix(QUOTED_MARK).split(","):
                line.mark += f",{numbers[source]}"
    return lines, [f"{QUOTED_MARK}{number} {source}" for source, number in numbers.items()]


def _quoted_cells(table: Quoted, blocks: list[_Block]) -> dict[str, dict[Column, Cell]]:
    """By method. None fits random class splits, and a sequence's fit only the same sequence."""
    datasets = [name.casefold() for name in table.datasets]
    columns = [
        column
        for block in blocks
        if block.boards[0].protocol.name == table.protocol
        and not block.boards[0].splits
        and (len(block.names) == 1 or [name.casefold() for name in block.names] == datasets)
        for column in block.columns
    ]
    found = {}
    for method in table.figures:
        values = {column: table.figure(method, column.dataset, column.metric) for column in columns}
        if cells := {column: Cell(str(value)) for column, value in values.items() if not isnan(value)}:
            found[method] = cells
    return found


def _board_notes(blocks: list[_Block]) -> list[str]:
    """Each note once, after the columns that it is about unless it names them or is about all."""
    notes = []
    for note in dict.fromkeys(note for block in blocks for board in block.boards for note in board.notes):
        about = [block for block in blocks if any(note in board.notes for board in block.boards)]
        is_clear = len(about) == len(blocks) or any(note.startswith(f"{name}:") for name in about[0].names)
        notes.append(note if is_clear else f"For {_places(about)}: {note}")
    return notes


def _places(blocks: list[_Block]) -> str:
    """As in "zsl on A, B and gzsl on A"."""
    return " and ".join(
        f"{same[0].heading} on {listing((name for block in same for name in block.names), most=20)}"
        for same in grouped(blocks, lambda block: block.heading)
    )


def _why_apart(board: Board) -> str:
    """The board's caveat as a heading, or "". Random class splits have columns of their own instead."""
    words = replace(board, splits=0).caveat.strip().removeprefix("(").removesuffix(")")
    return words[:1].upper() + words[1:]


def _caption(title: str, blocks: list[_Block], seeds: str) -> str:
    """`seeds` is their number, or "" if the rows differ in it."""
    splits = {block.boards[0].splits for block in blocks}
    runs = _counted(int(seeds), "seed") if seeds else "the seeds"
    if len(splits) > 1:
        runs += " and any random class splits"
    elif max(splits):
        runs += f" on each of {_counted(max(splits), 'random class split')}"
    is_single = seeds == "1" and max(splits) <= 1
    over = f"from {runs}" if is_single else f"as mean ± standard deviation over {runs}"
    opening = f"{title.rstrip('.')}. " if title else ""
    return f"{opening}Results in percent, {over}, under {', '.join(dict.fromkeys(map(_described, blocks)))}."


def _described(block: _Block) -> str:
    """As in "few-shot v1 with shots=16 (top1)"."""
    board = block.boards[0]
    options = ", ".join(f"{key}={value}" for key, value in _numeric_options(board).items())
    name = f"{board.protocol.name} v{board.protocol.version}"
    if options and board.protocol.name == _plain_name(board):
        name += f" with {options}"
    return f"{name} ({', '.join(dict.fromkeys(column.metric for column in block.columns))})"


def _counted(number: int, thing: str) -> str:
    return f"{number} {thing}" if number == 1 else f"{number} {thing}s"
