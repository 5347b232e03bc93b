"""Names of genome builds."""

import re

from kinlocus.errors import InputError

_HUMAN = {
    "GRCh37": r"(grch|b|build ?)?37(\.p\d+)?|hg19|hs37d5",
    "GRCh38": r"(grch|b|build ?|hg)?38(\.p\d+)?",
    "NCBI36": r"(ncbi|b|build ?)?36|hg18",
}


def normalise_build(name: object) -> str:
    """The standard name of a human build. Other assemblies, such as GRCm38, keep the name given."""
    text = str(name).strip()
    for standard, spellings in _HUMAN.items():
        if re.fullmatch(spellings, text, re.IGNORECASE):
            return standard
    is_mistyped = re.fullmatch(r"(grch?|hg|b)?\W*\d*", text, re.IGNORECASE)
    if is_mistyped or not re.fullmatch(r"\w[\w.+ -]*", text):
        raise InputError(
            f"--build {text!r} is not a genome build. Use GRCh37 (hg19), GRCh38 (hg38), "
            "or the name of another assembly, such as GRCm38."
        )
    return text
