"""The speed benchmark's command line. tests/bench/run installs and starts what it needs."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import audit, risk
from corpora import govern, growth, tpch
from race import race, stdio
from schema import author, schema
from setting import Setting
from wide import soak, wide

PARTS = {part.__name__: part for part in (race, stdio, tpch, govern, growth, schema, wide, author, risk, audit, soak)}
NEED_CORPORA = {"tpch", "govern"}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="parts:\n" + "\n".join(f"  {name:8}{part.__doc__}" for name, part in PARTS.items()),
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--corpora", type=Path, metavar="DIR", help="public query sets; see docs/performance.md")
    parser.add_argument("--smoke", action="store_true", help="small and short")
    parser.add_argument("--seconds", type=int, default=3, help="the length of a run under load (default: 3)")
    parser.add_argument("--rounds", type=int, default=5, help="runs for each figure of a race (default: 5)")
    parser.add_argument("--soak", type=int, default=600, metavar="SECONDS", help="default: 600")
    parser.add_argument("--records", type=int, default=10**6, help="calls for the audit part (default: a million)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the race as SVG")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    sizes = (given.seconds, given.rounds, given.soak, given.records)
    if min(sizes) < 1:
        parser.error("--seconds, --rounds, --soak and --records must be at least 1")
    if given.corpora and not any(given.corpora.glob("*/queries.postgres.jsonl")):
        parser.error(f"no folder in {given.corpora} holds queries.postgres.jsonl")
    if not given.corpora and NEED_CORPORA & set(given.parts):
        parser.error("tpch and govern need --corpora")

    seconds, rounds, soak_seconds, records = (1, 1, 1, 1) if given.smoke else sizes
    for name in given.parts or PARTS:
        if name in NEED_CORPORA and not given.corpora:
            print(f"skipped {name}: it needs --corpora", file=sys.stderr)
            continue
        with TemporaryDirectory(prefix="rowveil-bench.") as scratch:
            PARTS[name](
                Setting(given.smoke, seconds, rounds, soak_seconds, records, given.corpora, given.plot, Path(scratch))
            )


if __name__ == "__main__":
    main()
