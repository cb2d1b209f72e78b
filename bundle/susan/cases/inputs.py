"""The cases that a config's folders stand for."""

from pathlib import Path

from susan.cases.pairing import is_label, pair, pair_key
from susan.cases.provenance import described
from susan.cases.selection import choose_scans, find_cases, given_labels, label_maps
from susan.cases.studies import studies_root
from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case


def chosen_scans(
    folder: Path | str | None, series: object = None, echo: int | None = None, output: Path | str | None = None
) -> list[Case]:
    """Every case in `folder`, with those that are not to be worked on marked as skipped."""
    if folder is None:  # MONAI's property check builds every item, with no folder set
        return []
    if output is None:
        return choose_scans(find_cases(Path(folder)), series, echo)
    inside = Path(output).resolve()
    outside = Path(folder).resolve()
    is_new_part = inside.is_relative_to(outside) and not (inside / STATE_FOLDER).exists() and inside.is_dir()
    if inside == outside or (is_new_part and find_cases(inside)):
        raise UsageError(
            f"the output must be another folder than those with the scans, which are never changed: {output}"
        )
    return choose_scans(find_cases(Path(folder), inside), series, echo)


def labelled_pairs(
    folder: Path, series: object = None, echo: int | None = None
) -> tuple[list[tuple[Case, Case]], list[str]]:
    """Images with their label maps, and what is wrong with the rest.

    nnU-Net's unlabelled imagesTs/ is left out, and so are the uncorrected scans of a studies folder.
    """
    cases = find_cases(folder)
    images = choose_scans([case for case in cases if not is_label(case.name)], series, echo)
    labels = given_labels([case for case in cases if is_label(case.name) and not case.skipped])
    if not images or not labels:
        return [], [f"{folder} must hold images/ and labels/; found {len(images)} images and {len(labels)} label maps"]
    left_out = {pair_key(case.name) for case in images if case.skipped}
    pairing = pair([case for case in images if not case.skipped], labels)
    unlabelled = [] if studies_root(folder) else pairing.only_left
    faults = [f"{case.name} has no label map" for case in unlabelled if not case.name.startswith("imagesTs/")]
    faults += [f"{case.name} has no image" for case in pairing.only_right if pair_key(case.name) not in left_out]
    faults += [] if pairing.pairs or faults else [f"no image in {folder} is chosen"]
    return pairing.pairs, faults + pairing.ambiguous


def labelled_targets(folder: Path, targets: list[Case], echo: int | None) -> tuple[list[tuple[Case, Case]], list[str]]:
    """The label maps in `folder`, each with its image from there or else from `targets`. Images may lack a map."""
    cases = find_cases(folder)
    are_marked = any(is_label(case.name) for case in cases)
    maps = [case for case in label_maps(cases) if is_label(case.name) or not are_marked]
    labels = [case for case in maps if not described(case).is_prediction]
    if not labels:
        return [], [f"{folder} holds no label map" + (" that was corrected" if maps else "")]
    names = {case.name for case in maps}
    own = pair([case for case in choose_scans(cases, echo=echo) if not case.skipped and case.name not in names], labels)
    other = pair([case for case in targets if not case.skipped], own.only_right)
    faults = [f"{case.name} has no image of its name, in {folder} or among the targets" for case in other.only_right]
    return own.pairs + other.pairs, faults + own.ambiguous + other.ambiguous


def labelled_scans(
    folder: Path | str | None, series: object = None, echo: int | None = None
) -> list[tuple[Case, Case]]:
    """As `labelled_pairs`, but any fault refuses the folder."""
    if folder is None:
        return []
    pairs, faults = labelled_pairs(Path(folder), series, echo)
    if faults:
        raise UsageError("\n  ".join(["the data cannot be evaluated:", *faults]))
    return pairs
