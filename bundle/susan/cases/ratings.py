"""A person's ratings of masks, which the report saves as ratings.csv."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from susan.cases.case_list import NAME_START
from susan.errors import UsageError
from susan.io.tables import read_table

# A browser names a second download "ratings (1).csv", "ratings(1).csv" or "ratings-2.csv".
FILE_NAME = re.compile(r"ratings( ?\(\d+\)|[- ]\d+)?\.csv", re.IGNORECASE)
DIGEST_START = "sha256:"  # a spreadsheet would take some bare digests for numbers
# A spreadsheet may take a name that starts so for a formula, a number, a date or a truth value.
_CHANGED_BY_SPREADSHEETS = re.compile(r"[\W\d_]|true$|false$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*\d")
logger = logging.getLogger(__name__)


class Rating(StrEnum):
    """What a person made of a mask."""

    NONE = "none"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


_WORDS = {"": Rating.NONE, "accept": Rating.ACCEPTED, "reject": Rating.REJECTED} | {one.value: one for one in Rating}


@dataclass(frozen=True)
class RatingEntry:
    """One row of a table of ratings.

    Args:
        digest: A start of the SHA-256 of the mask that was rated. A row without one holds for any mask of the case.
        time: When the rating was given or, for a row that does not say, when its table was last written.
    """

    case: str
    rating: Rating
    digest: str
    time: datetime

    def holds_for(self, mask_digest: str) -> bool:
        """Say whether this is a rating of the mask with that digest. Either digest may be shortened."""
        return mask_digest.startswith(self.digest) or self.digest.startswith(mask_digest)


class Ratings:
    """The ratings of one folder. The latest rating of a mask counts; of equally late ones, the last of `entries`."""

    def __init__(self, entries: Iterable[RatingEntry] = ()) -> None:
        self._by_case: dict[str, list[RatingEntry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry.time):
            self._by_case[entry.case].append(entry)

    def latest(self, case_name: str, mask_digest: str) -> RatingEntry | None:
        """Return the entry that counts for a case's mask, if it has any."""
        entries = reversed(self._by_case.get(case_name.strip(), []))
        return next((entry for entry in entries if entry.holds_for(mask_digest)), None)

    def of(self, case_name: str, mask_digest: str) -> Rating:
        """Return the rating of a case's mask, whose file has a SHA-256 that starts with `mask_digest`."""
        entry = self.latest(case_name, mask_digest)
        return entry.rating if entry else Rating.NONE

    def warn_of_unknown(self, case_names: Iterable[str]) -> None:
        """Log the rated cases that are not among all the folder's cases, since a mistyped name rejects nothing."""
        if unknown := sorted(set(self._by_case) - {name.strip() for name in case_names}):
            logger.warning("These ratings do not count, since there is no such case: %s", ", ".join(unknown))


def read_ratings(folder: Path) -> Ratings:
    """Read ratings.csv in a folder, and any later downloads of it. A folder without them has no ratings.

    Raises:
        UsageError: A table lacks the columns `case` and `rating`, or holds a word that is no rating.
    """
    tables = [path for path in folder.glob("*.csv") if FILE_NAME.fullmatch(path.name)]
    tables.sort(key=lambda path: (path.stat().st_mtime, len(path.name), path.name))
    return Ratings(entry for path in tables for entry in _read_entries(path))


def case_cell(case_name: str) -> str:
    """Return a case's name as a table of ratings holds it, so that a spreadsheet leaves it as it is."""
    return NAME_START + case_name if _CHANGED_BY_SPREADSHEETS.match(case_name.lower()) else case_name


def _read_entries(path: Path) -> list[RatingEntry]:
    written = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    entries = []
    for line, row in read_table(path, ("case", "rating")):
        word = row["rating"].lower()
        if word not in _WORDS:
            raise UsageError(f"{path}, line {line}: a rating is accepted, rejected or empty; got {row['rating']!r}")
        case = row["case"].removeprefix(NAME_START)
        digest = row.get("digest", "").lower().removeprefix(DIGEST_START)
        entries.append(RatingEntry(case, _WORDS[word], digest, _parse_time(row.get("time", "")) or written))
    return entries


def _parse_time(text: str) -> datetime | None:
    """Return None for a time that is missing, or that a spreadsheet has put into a local form."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError:
        return None
