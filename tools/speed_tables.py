"""Measured speeds as Markdown tables: against their targets, and side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from contestants import START
from measuring import median_and_range


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*columns: str) -> str:
    return f"\n{line(columns)}\n{line('---' for _ in columns)}"


def ratios_of(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(ours, theirs, strict=True)]


@dataclass
class Comparison:
    """A line of the table of targets."""

    model: str
    test: str
    against: str
    ratios: list[float]  # one for each round
    target: float | None
    note: str = ""
    is_cost: bool = False  # so that the target is an upper bound

    HEADING = heading("model", "test", "compared with", "ratio (range)", "target", "holds", "note")

    def holds(self) -> bool | None:
        if self.target is None:
            return None
        return median(self.ratios) <= self.target if self.is_cost else median(self.ratios) >= self.target

    def text(self) -> str:
        target = "" if self.target is None else f"{'at most' if self.is_cost else 'at least'} {self.target:.2f}"
        verdict = {True: "yes", False: "no", None: ""}[self.holds()]
        return line([self.model, self.test, self.against, median_and_range(self.ratios), target, verdict, self.note])


@dataclass
class SpeedRow:
    """A line of the table of speeds."""

    model: str
    test: str
    ours: list[float]  # each list has a speed for each round
    others: dict[str, list[float]]
    limits: list[float]

    @staticmethod
    def heading(others: Sequence[str]) -> str:
        columns = [column for name in others for column in (name, "ratio (range)")]
        return heading("model", "test", "tarn", *columns, "share of roofline")

    def figure(self, speeds: list[float]) -> str:
        return f"{1 / median(speeds):.2f} s" if self.test == START else f"{median(speeds):.1f}"

    def compared_with(self, name: str, target: float | None) -> Comparison:
        unit = "" if self.test == START else " tokens/s"
        note = f"{self.figure(self.ours)}{unit} against {self.figure(self.others[name])}"
        return Comparison(self.model, self.test, name, ratios_of(self.ours, self.others[name]), target, note)

    def text(self, others: Sequence[str]) -> str:
        cells = [self.model, self.test, self.figure(self.ours)]
        for speeds in map(self.others.get, others):
            cells += [self.figure(speeds), median_and_range(ratios_of(self.ours, speeds))] if speeds else ["", ""]
        return line([*cells, f"{median(ratios_of(self.ours, self.limits)):.0%}" if self.limits else ""])
