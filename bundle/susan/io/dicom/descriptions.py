"""Show a series description without the patient's details, which sites type into it."""

import re

# Scanners run these together, as in SagPDFS.
TERMS = """
    sag cor ax tra obl t1 t2 t1w t2w pd pdw dp iw fs fatsat fat sat water we wats tse fse frfse se gre ffe fe ir
    stir tirm spir spair flair dess spgr fspgr flash vibe space cube vista medic merge fiesta trufi truefisp fisp ciss
    bffe ssfp bssfp thrive lava dixon mdixon ideal flex blade propeller haste ssfse epi dwi dti adc ute zte mese megre
    me mc mse map maps mapping star rho 2d 3d de3d fl2d fl3d me2d spc iso mpr mip hr knee lt rt nd dis2d dis3d
"""
WORDS = """
    sagittal sagital coronal axial transverse transversal trans oblique left right both l r links rechts knie
    genou rodilla ginocchio patella acl pcl meniscus cartilage cartigram relaxometry localizer localiser loc scout
    survey plane 3plane calibration reformat reformatted thin high res fast turbo spin gradient multi dual echo
    echoes weighted proton density intermediate suppressed suppression pre post contrast gd c w f in out opp phase
    magnitude mag real imaginary sense clear grappa cs dl mars semac mavric warp repeat report screen save
    and with without no of brain head heart cardiac cine lge hip ankle shoulder wrist spine mprage
"""
KNOWN = re.compile(
    rf"({'|'.join(TERMS.split())}){{1,6}}|{'|'.join(WORDS.split())}|\d(mm|echo(es)?)|[pe]\d|te\d{{1,3}}", re.I | re.A
)
WORD = re.compile(r"[^ -/:-@\[-`{-~]+")  # all but ASCII's space and punctuation
HIDDEN = "*"


def shown_description(description: str, details: str) -> str:
    """Return `description` with a star for all but the words known to describe a sequence.

    Args:
        description: The text of the tag.
        details: The patient's name and ID, whose words are hidden even where they are known ones.
    """
    private = {word.casefold() for word in WORD.findall(details)}

    def shown(word: re.Match[str]) -> str:
        return word[0] if KNOWN.fullmatch(word[0]) and word[0].casefold() not in private else HIDDEN

    return re.sub(r"\*[\W_]*\*", HIDDEN, WORD.sub(shown, description))
