"""Arranging a plan's consumers in columns, few enough to draw however many there are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from remediation_defs.model.consumer import Finding, Verdict

_MOST_COLUMNS = 8
_MOST_BOXES = 12  # in one column
# Which consumers give up a box of their own first.
_FOLDING = (Verdict.UNAFFECTED, Verdict.REPAIRED, Verdict.HELD)


@dataclass(frozen=True)
class Box:
    """One consumer, or several with the same verdict."""

    findings: tuple[Finding, ...]

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict


def arrange(findings: Sequence[Finding]) -> list[list[Box]]:
    """Each consumer comes after those it reads. The last column takes all that lie deeper."""
    depths = _depths(findings)
    ranks = {depth: rank for rank, depth in enumerate(sorted(set(depths.values())))}
    layers: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        layers[min(ranks[depths[finding.consumer.id]], _MOST_COLUMNS - 1)].append(finding)
    columns: list[list[Box]] = []
    heights: dict[str, float] = {}
    for rank in sorted(layers):
        # Level with what they read, so that fewer lines cross.
        column = sorted(_fold(layers[rank]), key=lambda box: _mean_height(box, heights))
        for row, box in enumerate(column):
            heights |= {finding.consumer.id: row - len(column) / 2 for finding in box.findings}
        columns.append(column)
    return columns


def _depths(findings: Sequence[Finding]) -> dict[str, int]:
    """Findings list upstreams first. On a cycle, the number of hops stands in."""
    depths: dict[str, int] = {}
    for consumer in (finding.consumer for finding in findings):
        known = [depths[name] for name in consumer.upstreams if name in depths]
        fallback = consumer.hops if consumer.upstreams else 0
        depths[consumer.id] = max(known) + 1 if known else fallback
    return depths


def _fold(layer: list[Finding]) -> list[Box]:
    boxes, excess = [], len(layer) - _MOST_BOXES
    for verdict in _FOLDING:
        alike = [finding for finding in layer if finding.verdict is verdict]
        folded = min(excess + 1, len(alike)) if excess > 0 else 0
        alone = len(alike) - folded
        boxes += [Box(tuple(alike[alone:]))] if folded else []
        boxes += [Box((finding,)) for finding in reversed(alike[:alone])]
        excess -= max(folded - 1, 0)
    return boxes[::-1]


def _mean_height(box: Box, heights: dict[str, float]) -> float:
    read = [heights[u] for f in box.findings for u in f.consumer.upstreams if u in heights]
    return sum(read) / len(read) if read else 0
