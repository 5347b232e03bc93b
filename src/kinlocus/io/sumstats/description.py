"""What is known of a GWAS beside its rows: its build, its samples and its notes."""

import re
from pathlib import Path
from typing import Any

from kinlocus.errors import InputError
from kinlocus.io.run_record import DESCRIPTION_ENDING
from kinlocus.io.table_source import NamedTable, is_path

_BUILD_BY_FIRST_CHROMOSOME = {"249250621": "GRCh37", "248956422": "GRCh38"}  # by its length


def description_of(source: Any) -> dict[str, Any]:
    """What the YAML beside a GWAS-SSF file says. Empty if there is none."""
    if isinstance(source, NamedTable):
        return source.description or {}
    if not is_path(source) or not (path := Path(f"{source}{DESCRIPTION_ENDING}")).is_file():
        return {}
    import yaml

    try:
        description = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError) as error:  # such as a date that does not exist
        raise InputError(f"{path} is not valid YAML ({str(error).splitlines()[0]}). Correct or move it.") from None
    return description if isinstance(description, dict) else {}


def described_in_vcf(preamble: list[str]) -> dict[str, Any]:
    """What a GWAS-VCF's header says of its study's cases and its build, in the words of GWAS-SSF's YAML."""
    study = next((line for line in preamble if line.startswith("##SAMPLE=")), "")
    counts = dict(re.findall(r"Total(Cases|Controls)=([0-9.]+)", study))
    sample = {"case_count": counts.get("Cases"), "control_count": counts.get("Controls")}
    contigs = (re.match(r"##contig=<ID=(?:chr)?1,.*?length=([0-9]+)", line) for line in preamble)
    build = next((_BUILD_BY_FIRST_CHROMOSOME.get(contig[1]) for contig in contigs if contig), None)
    return {"samples": [sample], "genome_assembly": build} if study else {}
