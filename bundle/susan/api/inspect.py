"""susan inspect"""

from pathlib import Path

from susan.errors import UsageError
from susan.io.outcome import Outcome

SHOWN = ("case", "use", "subject", "exam", "series", "description", "plane", "spacing", "notes")


def inspect(
    input: Path | str,
    *,
    cases: Path | str | None = None,
    series: str | None = None,
    echo: int | None = None,
    orientation: str | None = None,
) -> Outcome:
    """List the scans in a folder, and why any would be refused.

    Example: susan inspect scans --cases cases.csv

    Args:
        input: A scan, or a folder tree of scans.
        cases: Write the list to this CSV file. Edit it, and give it to any command in place of the folder.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        orientation: The true axes of files whose headers are wrong or empty, in three letters such as PIL.

    Returns:
        The table as text, and its rows. The exit code is 1 if a scan would be refused, or none can be used.

    Raises:
        UsageError: The input does not exist, an option is not valid, or the case list exists already.
    """
    from susan.cases.case_list import Finding, inspect_case, write_case_list
    from susan.cases.selection import NO_SCANS, choose_scans, find_cases, is_case_list

    if cases is not None and (Path(cases).suffix.lower() != ".csv" or is_case_list(Path(input))):
        raise UsageError(f"--cases takes a name that ends in .csv, and a scan or folder as input; got {cases}")
    if cases is not None and Path(cases).exists():
        raise UsageError(f"{cases} exists and may hold your edits; delete it or give another name")
    found = choose_scans(find_cases(Path(input)), series, echo, orientation)
    described = [inspect_case(case) for case in found]
    findings = [finding for finding, _ in described]
    rows = [row for _, row in described]
    usable = findings.count(Finding.USABLE)
    columns = [name for name in SHOWN if any(row.get(name) for row in rows)]
    if not any(case.number is not None for case in found):  # a file's series only repeats its name
        columns = [name for name in columns if name != "series"]
    table = [columns] + [[row.get(name, "") for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table if line]
    lines.append(f"{usable} of {len(rows)} cases can be used." if rows else NO_SCANS)
    if cases is not None:
        write_case_list(Path(cases), Path(input), rows)
        lines.append(f"Case list: {cases}")
    return Outcome("\n".join(lines), exit_code=int(Finding.REFUSED in findings or not usable), rows=rows)
