"""Scaled rows without a second copy of a large data set."""

from collections.abc import Callable

import torch
from torch import Tensor

_CHUNK_ROWS = 8192
_MOST_KEPT = 1 << 30  # bytes


class Scaled:
    """`function(rows)`, to be indexed by batch. It is computed once if small, and for each batch if not."""

    def __init__(self, rows: "Tensor | Scaled", function: Callable[[Tensor], Tensor]) -> None:
        self.device: torch.device = rows.device
        self._rows, self._function = rows, torch.no_grad()(function)
        first = self._function(rows[torch.zeros(1, dtype=torch.long, device=self.device)])
        self.shape = len(rows), first.shape[1]
        self._kept: Tensor | None = None
        if len(rows) * first.nbytes <= _MOST_KEPT:
            self._kept = self.map(lambda chunk: chunk)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, batch: Tensor) -> Tensor:
        return self._function(self._rows[batch]) if self._kept is None else self._kept.index_select(0, batch)

    @torch.no_grad()
    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of every row, a chunk at a time."""
        first, *rest = torch.arange(len(self), device=self.device).split(_CHUNK_ROWS)
        head = function(self[first])
        result = head.new_empty(len(self), head.shape[1]).index_copy_(0, first, head)
        for chunk in rest:
            result.index_copy_(0, chunk, function(self[chunk]))
        return result


def at_most(count: int, rows: Tensor) -> Tensor:
    """These row numbers, or a random `count` of them in their order."""
    if len(rows) <= count:
        return rows
    return rows[torch.randperm(len(rows), device=rows.device)[:count].sort().values]
