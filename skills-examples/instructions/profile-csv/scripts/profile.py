"""Summarises each column of a CSV file."""

import argparse
import csv
import math
import statistics
import sys
from collections import Counter
from pathlib import Path


def number_in(cell: str) -> float | None:
    try:
        return number if math.isfinite(number := float(cell)) else None
    except ValueError:
        return None


def describe(name: str, cells: list[str]) -> str:
    filled = [cell.strip() for cell in cells if cell.strip()]
    numbers = [number for cell in filled if (number := number_in(cell)) is not None]
    facts = [f"{len(cells) - len(filled)} empty", f"{len(set(filled))} distinct"]
    if len(numbers) > len(filled) / 2:
        facts.append(f"from {min(numbers):.10g} to {max(numbers):.10g}, median {statistics.median(numbers):.10g}")
        if odd := [cell for cell in filled if number_in(cell) is None]:
            facts.append(f"{len(odd)} not numbers, such as {odd[0]!r}")
    elif filled:
        value, count = Counter(filled).most_common(1)[0]
        facts.append(f"most often {value!r} ({count})")
    return f"- {name}: {'; '.join(facts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--delimiter", default=",")
    options = parser.parse_args()
    with options.file.open(encoding="utf-8-sig", newline="") as file:
        table = [tuple(row) for row in csv.reader(file, delimiter=options.delimiter) if row]
    if not table:
        sys.exit(f"{options.file} is empty")
    names, *rows = table
    if len(names) == 1 and (other := next((mark for mark in ";\t|" if mark in names[0]), None)):
        sys.exit(f"Its first line is one column with {other!r} in it. Give that as --delimiter.")
    whole = [row for row in rows if len(row) == len(names)]
    lines = [f"{len(rows)} rows: {len(rows) - len(set(rows))} duplicates, {len(rows) - len(whole)} of the wrong length"]
    lines += [describe(name, [row[place] for row in whole]) for place, name in enumerate(names)]
    Path("profile.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
