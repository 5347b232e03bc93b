"""The model that `mcmc` samples: the scan's, unless options replace its kinship or its prior."""

import logging
from dataclasses import fields, replace
from typing import Any, NamedTuple

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import to_json
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.mcmc import McmcOptions
from kinlocus.options.priors import PriorOptions

logger = logging.getLogger(__name__)


class ModelOptions(NamedTuple):
    """The scan's settings, with those that mcmc overrides."""

    study: GwasOptions
    prior: PriorOptions
    changed: list[str]
    """The parts of the model that differ from the scan's."""
    is_job: bool
    """Whether the prior file is that of what may be one job of an array."""


def model_options(scan: GwasOptions, options: McmcOptions) -> ModelOptions:
    given = {"--grm": options.grm is not None, "--build-kinship": options.build_kinship}
    flags = [flag for flag, is_given in (given | {"--no-kinship": options.no_kinship}).items() if is_given]
    if len(flags) > 1:
        raise InputError(f"Both {flags[0]} and {flags[1]} are given. Choose one.")
    if options.grm is None and (options.grm_scale is not None or options.grm_ids is not None):
        raise InputError("--grm-scale and --grm-ids describe --grm, which is not given. Leave them out.")
    kinship = {name: getattr(options, name) for name in ("grm", "grm_ids", "grm_scale", "no_kinship") if flags}
    study = replace(scan, **kinship, null_fit=None) if flags else scan

    if options.prior is not None and options.no_prior:
        raise InputError("Both --prior and --no-prior are given. Choose one.")
    of_scan, asked = ({one.name: getattr(some, one.name) for one in fields(PriorOptions)} for some in (scan, options))
    # A new file has its own columns.
    kept = ["prior_sd"] if options.no_prior else ["prior_sd", "prior_model"] if options.prior is not None else of_scan
    if scan.prior is None:
        kept = ["prior_sd"]
    prior = PriorOptions(**{name: of_scan[name] for name in kept} | {k: v for k, v in asked.items() if v is not None})

    def essence(some: PriorOptions) -> Any:
        return [to_json(getattr(some, name)) for name in (["prior_sd"] if some.prior is None else of_scan)]

    differs = {"kinship": any(to_json(value) != to_json(getattr(scan, name)) for name, value in kinship.items())}
    differs["kinship"] |= bool(flags) and scan.null_fit is not None
    differs["prior"] = essence(prior) != essence(scan)
    changed = [part for part, is_changed in differs.items() if is_changed]
    return ModelOptions(study, prior, changed, is_job=scan.null_fit is not None and options.prior is None)


def describe_model(scan: GwasOptions, model: ModelOptions, options: McmcOptions) -> str:
    """How it relates to the scan's, for the log and the report."""
    changed = model.changed
    if model.study.no_kinship and not options.no_kinship:
        logger.warning(
            "The scan had no kinship, so neither has this model: relatives count as unrelated. For the full model, "
            "as in the two-step procedure, add --grm FILE or --build-kinship."
        )
    note = (
        f"The model has another {' and '.join(changed)} than the scan's, so the two posteriors need not agree."
        if changed
        else "The people, covariates, kinship and prior are the scan's."
    )
    if scan.no_kinship and not model.study.no_kinship:
        note = f"The scan had no kinship, and this is the full model with kinship. {note}"
    logger.info("%s", note)
    return note
