"""Ranges of addresses."""

from collections.abc import Iterable


def common(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def merged(spans: Iterable[range]) -> list[range]:
    """In order, and with those joined that touch."""
    result: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if result and span.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, span.stop))
        else:
            result.append(span)
    return result


def without(spans: Iterable[range], gap: range) -> list[range]:
    sides = range(gap.start), range(gap.stop, 1 << 64)
    return [part for span in spans for side in sides if (part := common(span, side))]
