"""Programs take turns at a test, each with its fastest setting."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from contestants import Contestant, Setting, Test

Rounds = dict[str, dict[str, list[float]]]  # by row, and then by contestant: a speed for each round

# After the first round, a setting plays on if it is within the noise of the fastest. Later, only the fastest does.
LEAST_SHARE_AT_FIRST = 0.85


def read_into_page_cache(model: Path) -> None:
    """Or else whoever goes first would pay for the disk."""
    with model.open("rb") as file:
        while file.read(2**24):
            pass


def play(model: Path, test: Test, contestants: Sequence[Contestant], rounds: int) -> Rounds:
    entries = [(who, setting) for who in contestants for setting in who.settings(test)]
    played: dict[tuple[str, str], dict[Setting, list[float]]] = defaultdict(dict)  # by row and contestant

    def plays_on(who: Contestant, setting: Setting, least_share: float) -> bool:
        return any(
            median(settings[setting]) >= least_share * max(map(median, settings.values()))
            for (_, name), settings in played.items()
            if name == who.name
        )

    read_into_page_cache(model)
    for index in range(rounds):
        for who, setting in entries[:: -1 if index % 2 else 1]:
            for row, speed in who.speeds(model, test, setting).items():
                played[row, who.name].setdefault(setting, []).append(speed)
        entries = [entry for entry in entries if plays_on(*entry, 1 if index else LEAST_SHARE_AT_FIRST)]
        for (_, name), settings in played.items():
            for setting in set(settings) - {setting for who, setting in entries if who.name == name}:
                del settings[setting]
    results: Rounds = defaultdict(dict)
    for (row, name), settings in played.items():
        results[row][name] = max(settings.values(), key=median)
    return results
