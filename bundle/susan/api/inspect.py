"""susan inspect"""

from pathlib import Path

from susan.errors import UsageError
from susan.io.outcome import Outcome

SHOWN = ("case", "use", "subject", "series", "description", "plane", "spacing", "notes")


def inspect(
    input: Path | str, *, cases: Path | str | None = None, series: str | None = None, echo: int | None = None
) -> Outcome:
    """List the scans in a folder, and why any would be refused.

    Args:
        input: A scan, or a folder tree of scans.
        cases: Write the list to this CSV file. Edit it, and give it to any command in place of the folder.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
    """
    from susan.cases.case_list import describe, write_case_list
    from susan.cases.selection import NO_SCANS, choose_scans, find_cases

    if cases is not None and (Path(cases).suffix.lower() != ".csv" or Path(input).suffix.lower() == ".csv"):
        raise UsageError(f"--cases takes a name that ends in .csv, and a scan or folder as input; got {cases}")
    if cases is not None and Path(cases).exists():
        raise UsageError(f"{cases} exists and may hold your edits; delete it or give another name")
    rows = [describe(case) for case in choose_scans(find_cases(Path(input)), series, echo)]
    usable = sum(not row["notes"].startswith(("refused", "skipped")) for row in rows)
    columns = [name for name in SHOWN if any(row.get(name) for row in rows)]
    table = [columns] + [[row.get(name, "") for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table if line]
    lines.append(f"{usable} of {len(rows)} cases can be used." if rows else NO_SCANS)
    if cases is not None:
        write_case_list(Path(cases), Path(input), rows)
        lines.append(f"Case list: {cases}")
    refused = any(row["notes"].startswith("refused") for row in rows)
    return Outcome("\n".join(lines), exit_code=int(refused or not usable), rows=rows)
