"""Name the labels of a mask that comes with no names, or say how to renumber it."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import ndimage

from susan.errors import ScanError
from susan.io.labels import DEFAULT_LABELS, KNEE_NAMES, WITH_PATELLA
from susan.io.volume import Volume
from susan.knee.menisci import LAST_LESION
from susan.knee.morphometry.recognition import MENISCI, recognise_parts
from susan.knee.shape.fit import Fit
from susan.knee.shape.model import ShapeModel
from susan.knee.shape.template import BONES, MENISCUS

NUMBERS = {name: number for number, name in enumerate(KNEE_NAMES, 1)} | {MENISCI: MENISCUS}
HOW_TO_NAME = "give the names of labels 1 to N with --labels"


@dataclass(frozen=True, eq=False)
class Naming:
    """The names of a mask's labels.

    Attributes:
        names: Those of labels 1 to N. What anatomy does not vouch for is "label N".
        note: What the user should know of them, or "".
        fit: The fit to the bones, where they have SUSAN's numbers and lie as the header says.
    """

    names: tuple[str, ...]
    note: str = ""
    fit: Fit | None = None


def name_structures(model: ShapeModel, mask: Volume, label_map: Mapping[int, int]) -> Naming:
    """Name the labels of a mask by their anatomy.

    Args:
        model: The shape model.
        mask: The labels, after `label_map`.
        label_map: The renumbering that the user asked for. Advice replaces it.

    Returns:
        The names, with a note where the mask is not a knee's bones and cartilage.

    Raises:
        ScanError: The mask has a knee's bone and cartilage under other numbers than SUSAN's. The message ends with
            the `--label_map` that mends that.
    """
    present = [label for label, box in enumerate(ndimage.find_objects(mask.array), 1) if box]
    if not present:
        return Naming(KNEE_NAMES[:DEFAULT_LABELS])
    parts = recognise_parts(model, mask)
    has_cartilage = any(NUMBERS[name] - 1 in BONES for name in parts.names.values())
    if has_cartilage and any(label != NUMBERS[name] <= WITH_PATELLA for label, name in parts.names.items()):
        raise ScanError(_advice(present, parts.names, label_map))

    names = {label: parts.names.get(label, f"label {label}") for label in range(1, present[-1] + 1)}
    if has_cartilage:
        has_patella = any(DEFAULT_LABELS < NUMBERS[name] <= WITH_PATELLA for name in parts.names.values())
        usual = KNEE_NAMES[: WITH_PATELLA if has_patella else DEFAULT_LABELS]
        names |= {label: name for label, name in enumerate(usual, 1) if label not in present}
    unknown = [label for label in present if label not in parts.names]
    if not parts.names:
        note = f"the mask holds no knee bone with its cartilage, so its labels have no names; {HOW_TO_NAME}"
    elif not has_cartilage:
        note = f"the mask holds a knee's bones, but no label is one bone's cartilage; for other names, {HOW_TO_NAME}"
    elif parts.is_presumed:
        note = f"the bones are not shaped like a knee's, so their names follow their numbers; if wrong, {HOW_TO_NAME}"
    elif unknown and unknown[0] <= WITH_PATELLA:
        note = f"label {unknown[0]} is not the {KNEE_NAMES[unknown[0] - 1]}; {HOW_TO_NAME}"
    else:
        note = ""
    return Naming(tuple(names[label] for label in sorted(names)), note, parts.fit)


def _advice(present: Sequence[int], names: Mapping[int, str], label_map: Mapping[int, int]) -> str:
    """Say how to renumber. A label that was not recognised keeps or gets a number of its own, above any knee part's."""
    free = (number for number in itertools.count(LAST_LESION + 1) if number not in present)
    unknown = {label: label if label > LAST_LESION else next(free) for label in present if label not in names}
    numbers = {label: NUMBERS[name] for label, name in names.items()} | unknown
    current = {label: label for label in present} | dict(label_map)
    pairs = ",".join(f"{stored}:{numbers.get(label, label)}" for stored, label in sorted(current.items()))
    return (
        "it is a knee, but not numbered 1 femur, 2 its cartilage, 3 tibia, 4 its cartilage, 5 patella and 6 its "
        f"cartilage. For volumes alone, {HOW_TO_NAME}. For all measures, renumber with --label_map {pairs}"
    )
