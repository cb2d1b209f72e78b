"""The cases that a config's folders stand for."""

from dataclasses import replace
from pathlib import Path

from susan.cases.pairing import is_label, pair, pair_key
from susan.cases.provenance import with_provenance
from susan.cases.selection import choose_scans, find_cases, given_labels, is_file, label_maps
from susan.cases.studies import studies_root
from susan.errors import UsageError
from susan.io.atomic import STATE_FOLDER
from susan.io.case import Case


def chosen_scans(
    folder: Path | str | None,
    series: object = None,
    echo: int | None = None,
    output: Path | str | None = None,
    orientation: str | None = None,
) -> list[Case]:
    """Return every case in `folder`, with those that are not to be worked on marked as skipped.

    Args:
        folder: A scan, a folder tree or a case list.
        series: Only series with this number, plane, or text in their description.
        echo: Which volume to take where a scan holds several, from 1.
        output: The command's output folder, which is not searched.
        orientation: The true axes of files whose headers are wrong or empty.

    Raises:
        UsageError: An option is not valid, or `output` holds scans.
    """
    if folder is None:  # MONAI's property check builds every item, with no folder set
        return []
    if output is None:
        return choose_scans(find_cases(Path(folder)), series, echo, orientation)
    inside = Path(output).resolve()
    outside = Path(folder).resolve()
    is_new_part = inside.is_relative_to(outside) and not (inside / STATE_FOLDER).exists() and inside.is_dir()
    if inside == outside or (is_new_part and any(case.person or is_file(case) for case in find_cases(inside))):
        raise UsageError(
            f"the output must be another folder than those with the scans, which are never changed: {output}"
        )
    return choose_scans(find_cases(Path(folder), inside), series, echo, orientation)


def labelled_pairs(
    folder: Path, series: object = None, echo: int | None = None, orientation: str | None = None
) -> tuple[list[tuple[Case, Case]], list[str]]:
    """Return images with their label maps, and what is wrong with the rest.

    nnU-Net's unlabelled imagesTs/ is left out, and so are the uncorrected scans of a studies folder.
    """
    cases = find_cases(folder)
    images = choose_scans([case for case in cases if not is_label(case.name)], series, echo, orientation)
    labels = given_labels([case for case in cases if is_label(case.name) and not case.skipped])
    if not images or not labels:
        return [], [f"{folder} must hold images/ and labels/; found {len(images)} images and {len(labels)} label maps"]
    left_out = {pair_key(case.name) for case in images if case.skipped}
    pairing = pair([case for case in images if not case.skipped], labels)
    unlabelled = [] if studies_root(folder) else pairing.only_left
    faults = [f"{case.name} has no label map" for case in unlabelled if not case.name.startswith("imagesTs/")]
    faults += [f"{case.name} has no image" for case in pairing.only_right if pair_key(case.name) not in left_out]
    faults += [] if pairing.pairs or faults else [f"no image in {folder} is chosen"]
    pairs = [(image, replace(label, orientation=image.orientation)) for image, label in pairing.pairs]
    return pairs, faults + pairing.ambiguous


def labelled_targets(folder: Path, targets: list[Case], echo: int | None) -> tuple[list[tuple[Case, Case]], list[str]]:
    """Return the label maps in `folder`, each with its image from there or else from `targets`, and the faults."""
    cases = find_cases(folder)
    are_marked = any(is_label(case.name) for case in cases)
    maps = [case for case in label_maps(cases) if is_label(case.name) or not are_marked]
    labels = [case for case in maps if not with_provenance(case).is_prediction]
    if not labels:
        return [], [f"{folder} holds no label map" + (" that was corrected" if maps else "")]
    names = {case.name for case in maps}
    own = pair([case for case in choose_scans(cases, echo=echo) if not case.skipped and case.name not in names], labels)
    other = pair([case for case in targets if not case.skipped], own.only_right)
    faults = [f"{case.name} has no image of its name, in {folder} or among the targets" for case in other.only_right]
    return own.pairs + other.pairs, faults + own.ambiguous + other.ambiguous


def labelled_scans(
    folder: Path | str | None, series: object = None, echo: int | None = None, orientation: str | None = None
) -> list[tuple[Case, Case]]:
    """Return the images in `folder` with their label maps. The arguments are those of `chosen_scans`.

    Raises:
        UsageError: An image or a label map has no partner. The message lists all of them.
    """
    if folder is None:
        return []
    pairs, faults = labelled_pairs(Path(folder), series, echo, orientation)
    if faults:
        raise UsageError("\n  ".join(["the data cannot be evaluated:", *faults]))
    return pairs
