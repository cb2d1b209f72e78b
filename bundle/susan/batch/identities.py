"""Keep each subject one person, and each exam one knee on one visit, over all the calls that write to an OUTPUT."""

import hashlib
import hmac
import itertools
import re
import secrets
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from susan.cases.records import FORMAT
from susan.io.atomic import STATE_FOLDER, read_json, write_json
from susan.io.case import Case

FILE = Path(STATE_FOLDER, "identities", "identities.json")
SHIFT_DAYS = 100_000  # a person's dates are all shifted by one secret number below this
DAY_SECONDS = 24 * 3600


def seal(secret: str, text: str) -> str:
    """Return a digest of `text` that cannot be matched without the secret."""
    return hmac.new(secret.encode(), text.encode(errors="backslashreplace"), "sha256").hexdigest()


class Identities:
    """Numbers the people and exams of a locked folder, and remembers them by digests alone.

    Args:
        secret: That of an anonymised batch's key, whose subjects and exams are then all numbered. Any other batch
            keeps a secret of its own, and the names that files or a case list give.
    """

    def __init__(self, folder: Path, secret: str = "") -> None:
        self.path = folder / FILE
        self.is_anonymous = bool(secret)
        stored = read_json(self.path) if self.path.exists() else {}
        self._secret = secret or stored.get("secret") or secrets.token_hex(16)
        self._names: dict[str, dict[str, str]] = stored.get("names", {"subject": {}, "visit": {}, "exam": {}})
        self._subject_of_visit: dict[str, str] = stored.get("subject_of_visit", {})
        self._taken = {kind: set(names.values()) for kind, names in self._names.items()}

    def assign(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases with the subject, visit, exam, series and order that they keep in this folder."""
        assigned = self.identify(cases)
        stored = {"format": FORMAT, "names": self._names, "subject_of_visit": self._subject_of_visit}
        write_json(self.path, stored if self.is_anonymous else stored | {"secret": self._secret})
        return assigned

    def identify(self, cases: Sequence[Case]) -> list[Case]:
        """Return the same as `assign`, and leave the folder as it is."""
        if not self.is_anonymous:
            self._taken["subject"] |= {case.subject for case in cases if not case.subject_is_numbered}
        return [self._identify(case) for case in cases]

    def _identify(self, case: Case) -> Case:
        series = case.series if case.frames or not self.is_anonymous else case.name
        if not case.subject:
            return replace(case, series=series, exam="" if self.is_anonymous else case.exam, visit="")
        subject = self._subject(case)
        visit = self._number("visit", seal(self._secret, repr((subject, case.visit))))
        exam = case.exam
        if exam and (case.exam_is_numbered or self.is_anonymous):
            exam = self._number("exam", seal(self._secret, repr((visit, case.side))), exam)
        return replace(case, subject=subject, visit=visit, exam=exam, series=series, order=self._order(case, subject))

    def _subject(self, case: Case) -> str:
        if self.is_anonymous:
            return self._number("subject", seal(self._secret, case.person))
        if not case.subject_is_numbered:
            return case.subject
        # The secret lies in this folder, so a patient's number is hashed slowly enough to resist trying them all.
        # A study's UID cannot be guessed, and spares that time on every later call.
        study = seal(self._secret, repr((case.person, case.visit)))
        if study not in self._subject_of_visit:
            person = hashlib.scrypt(case.person.encode(), salt=self._secret.encode(), n=2**13, r=8, p=1).hex()
            self._subject_of_visit[study] = self._number("subject", person, case.subject)
        return self._subject_of_visit[study]

    def _number(self, kind: str, digest: str, wanted: str = "") -> str:
        """Return the name that `digest` has. A new one gets the name that `inspect` showed, where that is free."""
        names = self._names[kind]
        if digest not in names:
            taken = self._taken[kind]
            is_free = re.fullmatch(rf"{kind}-\d{{3}}", wanted) and wanted not in taken
            names[digest] = wanted if is_free else _next_free(kind, len(names) + 1, taken)
            taken.add(names[digest])
        return names[digest]

    def _order(self, case: Case, subject: str) -> tuple[float, ...]:
        """Return what sorts a person's exams as their dates do, or as the numbers in their hidden names do."""
        shift = int(seal(self._secret, subject), 16) % SHIFT_DAYS
        try:
            day = datetime.strptime(case.date.ljust(14, "0"), "%Y%m%d%H%M%S")
        except ValueError:
            is_hidden = self.is_anonymous and not case.exam_is_numbered
            return tuple(int(number) + shift for number in re.findall(r"\d+", case.exam)) if is_hidden else ()
        return (shift + (day - datetime.min).total_seconds() / DAY_SECONDS,)


def _next_free(kind: str, first: int, taken: Collection[str]) -> str:
    names = (f"{kind}-{number:03}" for number in itertools.count(first))
    return next(name for name in names if name not in taken)
