"""Pair images, label maps and masks by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from susan.io.case import Case

_FOLDER = re.compile(r"(images|labels)(Tr|Ts)?", re.I)
_PREFIX = re.compile(r"^(image|label)s?([-_]|$)", re.I)  # SKI10: image-001, labels-001
_MASK = re.compile(r"((^|[_.])(d?seg|mask|gt|labels?|segmentation_masks?))+$", re.I)
_CHANNEL = re.compile(r"_0000$")  # nnU-Net: x_0000 is the image of x
_ONLY_LABELS = re.compile(r"(_dseg|_probseg|\.segmentation_masks?)$", re.I)  # BIDS, and OAI-ZIB
_BIDS_DERIVED = ("desc-", "label-", "seg-", "atlas-", "space-", "res-")  # entities that a raw image does not have


@dataclass
class Pairing:
    pairs: list[tuple[Case, Case]] = field(default_factory=list)
    only_left: list[Case] = field(default_factory=list)
    only_right: list[Case] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)


def pair_key(name: str) -> str:
    """Return a case name without the parts that say whether it is an image, a label map or a mask."""
    *folders, last = name.split("/")
    last = _PREFIX.sub("", _CHANNEL.sub("", _MASK.sub("", last)))
    return "/".join([*(folder for folder in folders if not _FOLDER.fullmatch(folder)), last])


def role_folder(name: str) -> str:
    """Return "images" or "labels" where the case lies below such a folder, and else ""."""
    found = (_FOLDER.fullmatch(folder) for folder in reversed(name.split("/")[:-1]))
    return next((match[1].lower() for match in found if match), "")


def is_label(name: str) -> bool:
    """Return whether the name is a label map's: by its folder where that is images/ or labels/, else by its end."""
    if folder := role_folder(name):
        return folder == "labels"
    last = name.rpartition("/")[2]
    return bool(_MASK.search(last) or (_PREFIX.match(last) and last.lower().startswith("label")))


def is_surely_label(name: str) -> bool:
    """Return whether the name is a label map's even where no image pairs with it."""
    is_derived = "derivatives" in name.split("/")[:-1] and is_label(name)
    return role_folder(name) == "labels" or is_derived or bool(_ONLY_LABELS.search(name))


def pair(left: Iterable[Case], right: Iterable[Case]) -> Pairing:
    """Pair cases whose names have one key. Of the rest, a BIDS label map pairs with the scan that has its entities."""
    groups: dict[str, tuple[list[Case], list[Case]]] = defaultdict(lambda: ([], []))
    for side, cases in enumerate((left, right)):
        for case in cases:
            groups[pair_key(case.name)][side].append(case)
    _join_bids(groups)
    pairing = Pairing()
    for lefts, rights in groups.values():
        if not (lefts and rights):
            pairing.only_left += lefts
            pairing.only_right += rights
        elif len(lefts) == len(rights) == 1:
            pairing.pairs.append((lefts[0], rights[0]))
        else:
            pairing.ambiguous.append(f"{', '.join(case.name for case in lefts + rights)} all pair by one name")
    return pairing


def bids_entities(name: str) -> frozenset[str]:
    """Return the parts of a BIDS file name that say which scan it is of. Other names have none."""
    parts = pair_key(name).rpartition("/")[2].split("_")
    return frozenset(part for part in parts if parts[0].startswith("sub-") and not part.startswith(_BIDS_DERIVED))


def _join_bids(groups: dict[str, tuple[list[Case], list[Case]]]) -> None:
    """Move each BIDS label map that has no partner into one group with the cases that it may be of."""
    entities = {key: bids_entities(key) for key, sides in groups.items() if not all(sides)}
    for key, own in entities.items():
        if not own or key not in groups or all(groups[key]):
            continue
        side = 0 if groups[key][0] else 1
        if any(is_surely_label(case.name) for case in groups[key][side]):
            for other, theirs in entities.items():
                if own <= theirs and other != key and other in groups and groups[other][1 - side]:
                    for cases, joining in zip(groups[key], groups.pop(other), strict=True):
                        cases += joining
