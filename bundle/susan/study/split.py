"""Split the cohorts by subject, and copy each part to a folder of its own under neutral names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from susan.cases.pairing import pair_key
from susan.errors import UsageError
from susan.io.atomic import write_bytes
from susan.io.labels import lay_labels, read_labels
from susan.io.nifti import encode_nifti
from susan.io.read import read_scan
from susan.io.tables import write_table
from susan.io.volume import Volume
from susan.training.cohort import Member

TEST_SHARE = 20 / 60  # of the target subjects
SOURCE = "source"
LEFT_OUT = "left-out"  # source scans of the test subjects
TRAINING = "training"
TEST = "test"
PARTS = (SOURCE, LEFT_OUT, TRAINING, TEST)
LEAST_SUBJECTS = 2  # in each part but LEFT_OUT


@dataclass
class Placement:
    """A scan, the part that it goes to, and its neutral name there."""

    member: Member
    part: str
    name: str


def subject_of(member: Member) -> str:
    """Return a scan's subject or, where none is known, its name."""
    return member.image.subject or pair_key(member.image.name)


def split(
    source: Sequence[Member], target: Sequence[Member], seed: int, never_test: Collection[str], other_people: bool
) -> list[Placement]:
    """Choose a third of the target's subjects for testing, and give every scan its part.

    Args:
        source: The labelled source scans. Those of a test subject are left out.
        target: The labelled target scans.
        seed: Of the choice.
        never_test: Subjects that may not be chosen.
        other_people: Whether the cohorts are of different people, whose names only clash.

    Raises:
        UsageError: A part would be too small, a test scan has a copy elsewhere, or `never_test` names no subject.
    """
    subjects = sorted({subject_of(member) for member in target})
    if unknown := sorted(set(never_test) - set(subjects)):
        raise UsageError(f"--never_test takes subjects of TARGET, such as {subjects[0]}; got {', '.join(unknown)}")
    candidates = np.random.default_rng(seed).permutation([one for one in subjects if one not in never_test]).tolist()
    tested = candidates[: round(TEST_SHARE * len(subjects))]
    placed = []
    tested_scans = {member.image_digest for member in target if subject_of(member) in tested}
    for members, usual, of_tested in ((source, SOURCE, LEFT_OUT), (target, TRAINING, TEST)):
        numbers = {name: number for number, name in enumerate(sorted(set(map(subject_of, members))), 1)}
        for index, member in enumerate(members, 1):
            is_tested = subject_of(member) in tested and not (other_people and usual == SOURCE)
            if not is_tested and member.image_digest in tested_scans:
                raise UsageError(f"{member.image.name} is a copy of a test scan under another subject's name")
            name = f"subject{numbers[subject_of(member)]:03}-scan{index:03}"
            placed.append(Placement(member, of_tested if is_tested else usual, name))
    for part in (SOURCE, TRAINING, TEST):
        if (count := count_subjects(placed, part)) < LEAST_SUBJECTS:
            raise UsageError(f"too few subjects: the {part} part would have {count}, and needs {LEAST_SUBJECTS}")
    return placed


def count_subjects(placed: Sequence[Placement], part: str) -> int:
    """Return the number of subjects in a part."""
    return len({subject_of(one.member) for one in placed if one.part == part})


def write_parts(folder: Path, placed: Sequence[Placement], label_map: dict[int, int]) -> None:
    """Write the scans into folder/<part>/images and labels, with folder/split.csv as the key."""
    for one in tqdm(placed, "Copying", unit="scan", leave=False, disable=None):
        image, labels = (folder / one.part / kind / f"{one.name}.nii.gz" for kind in ("images", "labels"))
        if one.member.label and not labels.exists():
            scan = read_scan(one.member.image)
            header = None if scan.file_grid else scan.header  # a copy gets the true axes
            write_bytes(image, encode_nifti(Volume(scan.array, scan.grid, header)))
            mask = lay_labels(read_labels(one.member.label, label_map=label_map), scan)
            write_bytes(labels, encode_nifti(Volume(mask, scan.grid, header)))
    rows = [{"part": one.part, "name": one.name, "case": one.member.image.name} for one in placed]
    write_table(folder / "split.csv", ("part", "name", "case"), rows)
