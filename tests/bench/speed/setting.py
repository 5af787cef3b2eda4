"""What every part of the benchmark is given, and how it reports."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    smoke: bool
    seconds: int
    """The length of one run under load."""
    rounds: int
    soak_seconds: int
    records: int
    corpora: Path | None
    plot: Path | None
    scratch: Path


def built(program: str) -> str:
    return str(Path(os.environ["ROWVEIL_BENCH_BUILD"], program).absolute())


def figure(value: float) -> str:
    """Three significant digits, which is more than the runs agree on."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Prints each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else figure(cell) for cell in row)} |", flush=True)
