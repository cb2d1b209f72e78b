"""Pair images, label maps and masks by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from susan.io.case import Case

_FOLDER = re.compile(r"(images|labels)(Tr|Ts)?", re.I)
_PREFIX = re.compile(r"^(image|label)s?([-_]|$)", re.I)  # SKI10: image-001, labels-001
_MASK = re.compile(r"((^|[_.])(seg|mask|gt|labels?))+$", re.I)
_CHANNEL = re.compile(r"_0000$")  # nnU-Net: x_0000 is the image of x


@dataclass
class Pairing:
    pairs: list[tuple[Case, Case]] = field(default_factory=list)
    only_left: list[Case] = field(default_factory=list)
    only_right: list[Case] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)


def pair_key(name: str) -> str:
    """What is left of a case name without the parts that say whether it is an image, a label map or a mask."""
    *folders, last = name.split("/")
    last = _PREFIX.sub("", _CHANNEL.sub("", _MASK.sub("", last)))
    return "/".join([*(folder for folder in folders if not _FOLDER.fullmatch(folder)), last])


def role_folder(name: str) -> str:
    """Whether the case lies below "images" or "labels"; empty for neither."""
    found = (_FOLDER.fullmatch(folder) for folder in reversed(name.split("/")[:-1]))
    return next((match[1].lower() for match in found if match), "")


def is_label(name: str) -> bool:
    """By the folder where it is images/ or labels/, else by the file's name."""
    if folder := role_folder(name):
        return folder == "labels"
    last = name.rpartition("/")[2]
    return bool(_MASK.search(last) or (_PREFIX.match(last) and last.lower().startswith("label")))


def pair(left: Iterable[Case], right: Iterable[Case]) -> Pairing:
    groups: dict[str, tuple[list[Case], list[Case]]] = defaultdict(lambda: ([], []))
    for side, cases in enumerate((left, right)):
        for case in cases:
            groups[pair_key(case.name)][side].append(case)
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
