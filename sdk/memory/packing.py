"""Packs blocks with lifetimes into one address range, so that no two live ones overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


@dataclass(eq=False)
class Block:
    """Bytes that are in use from step `first` to step `last`: never, if last is before first."""

    size: int
    first: int
    last: int
    alignment: int

    @property
    def steps(self) -> range:
        return range(self.first, self.last + 1)

    def lives_with(self, other: "Block") -> bool:
        return max(self.first, other.first) <= min(self.last, other.last)


# Blocks that move as one, each with its offset from the group's base.
Cluster = dict[Block, int]


def extent(offsets: Cluster) -> int:
    return max((offset + block.size for block, offset in offsets.items()), default=0)


def collides(one: Cluster, other: Cluster) -> bool:
    """Whether two groups on the same base would use some byte at the same time."""
    return any(
        a.lives_with(b) and a_offset < b_offset + b.size and b_offset < a_offset + a.size
        for a, a_offset in one.items()
        for b, b_offset in other.items()
    )


def pack(groups: Sequence[Cluster]) -> Cluster:
    """Give every block an offset. No one order of placing always wins, so this tries a few."""
    orders: list[Callable[[Cluster], tuple[int, ...]]] = [
        lambda group: (-extent(group),),
        lambda group: (-len(group), -extent(group)),
        lambda group: (min(block.first for block in group), -extent(group)),
    ]
    return min((_pack_in_order(sorted(groups, key=order)) for order in orders), key=extent)


def _pack_in_order(groups: Iterable[Cluster]) -> Cluster:
    placed: Cluster = {}
    in_use: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)  # Address ranges by step.
    for group in groups:
        base = _lowest_free_base(group, in_use)
        for block, offset in group.items():
            placed[block] = base + offset
            span = (base + offset, base + offset + block.size)
            for step in block.steps:
                in_use[step].add(span)
    return placed


def _lowest_free_base(group: Cluster, in_use: defaultdict[int, set[tuple[int, int]]]) -> int:
    # Each range in use during a block's life rules out an open interval of bases.
    ruled_out = sorted(
        (start - offset - block.size, end - offset)
        for block, offset in group.items()
        for start, end in set().union(*(in_use[step] for step in block.steps))
    )
    alignment = max(block.alignment for block in group)
    base = round_up(-min(group.values()), alignment)
    for low, high in ruled_out:
        if base <= low:
            break
        base = max(base, round_up(high, alignment))
    return base
