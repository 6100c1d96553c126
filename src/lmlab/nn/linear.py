"""Several projections of one input as one matrix product."""

from torch import Tensor, nn


class Projections(nn.Linear):
    """Their weights are stacked by rows. An optimizer that works on whole matrices must take them apart by `parts`."""

    def __init__(self, width: int, parts: list[int], bias: bool) -> None:
        super().__init__(width, sum(parts), bias)
        self.parts = parts

    def split(self, output: Tensor) -> tuple[Tensor, ...]:
        return output.split_with_sizes(self.parts, -1)
