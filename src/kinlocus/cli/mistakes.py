"""Slips on the command line that the parser would accept, or would explain badly."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

from cyclopts import App, ArgumentCollection, CycloptsError, UnknownOptionError, UnusedCliTokensError

from kinlocus.errors import InputError

_UNSET = "Give a value, and check for a shell variable that is not set."
# The option that is spelled most like one of these does something else.
_PLINK_OPTIONS = {
    "--glm --linear --logistic --assoc": "`kinlocus gwas` needs no option for that.",
    "--not-chr --autosome": "Name the chromosomes to use with --chr, as in --chr 1-22.",
    "--mind": "List the people to leave out in a file for --remove.",
    "--pheno-col-nums --mpheno": "Name the columns with --pheno-name.",
    "--covar-col-nums --covar-number": "Name the columns with --covar-name.",
    "--condition-list": "Give the IDs themselves to --condition.",
    "--max-maf --max-mac --snp --snps --exclude-snp --exclude-snps": "List variants for --extract or --exclude.",
    "--1 --covar-variance-standardize --memory --allow-extra-chr --allow-no-sex --nonfounders": "It is not needed.",
    "--chr-set": "Give the number of autosomes with --autosome-num.",
}
_PLINK_MODIFIERS = {
    ("--bgen", "ref-first"): "Leave it out, since it is the default.",
    ("--bgen", "ref-last"): "Write --bgen-ref last.",
    ("--vcf", "dosage=DS"): "Write --vcf-field DS.",
    ("--vcf", "dosage=GP"): "Write --vcf-field GP.",
    ("--pfile", "vzs"): "Leave it out.",
}


def check_words(words: Sequence[str]) -> None:
    for number, word in enumerate(words, start=1):
        if not word:
            raise InputError(f"Argument {number} is empty. {_UNSET}")
        if match := re.fullmatch(r"-?[\u2013\u2014]-?([a-z][a-z0-9-]*(=.*)?)", word):
            raise InputError(f"{word} starts with a dash, as word processors write it. Type --{match[1]}.")


def check_values(app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Before they are converted, since the parser rounds 2.5 and reads no text as the working directory."""
    for argument in arguments:
        is_whole = {argument.hint, *get_args(argument.hint)} & {int, float} == {int}
        for token in argument.tokens:
            name = argument.name if token.source == "cli" else f"{token.source}: {argument.name.removeprefix('--')}"
            if not token.value and not isinstance(token.implicit_value, bool | list):
                raise InputError(f"{name} is empty. {_UNSET}")
            if fix := _PLINK_MODIFIERS.get((argument.name, token.value)):
                raise InputError(f"{name} does not take plink2's {token.value}. {fix}")
            if is_whole and _is_fraction(token.value):
                raise InputError(f"{name} is {token.value}. Give a whole number.")


def explain(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        return f"{' '.join(error.unused_tokens)} belongs to no option. Check how many values each option takes."
    if isinstance(error, UnknownOptionError):
        flag = (error.token.keyword or error.token.value).partition("=")[0]
        for flags, fix in _PLINK_OPTIONS.items():
            if flag in flags.split():
                return f"{flag} is plink's, and no option here. {fix}"
    return str(error).strip()


def _is_fraction(text: str) -> bool:
    with suppress(ValueError):
        return not float(text).is_integer()
    return False
