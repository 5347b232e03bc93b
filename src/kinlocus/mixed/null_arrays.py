"""A null fit's mathematical content under fixed names. Users keep it in files, so the names outlast the classes."""

from typing import Any

from kinlocus.errors import InputError
from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.components import Component, Mixture
from kinlocus.mixed.conditional import Data, Fit
from kinlocus.mixed.null import Node, NullModel
from kinlocus.mixed.precision import Precision
from kinlocus.mixed.sites import State

VERSION = 1


def to_arrays(null: NullModel) -> dict[str, Any]:
    """All that a scan needs, in nested dicts and lists of numbers, arrays and sparse matrices. Nothing is copied."""
    data, fit, precision, mixture = null.data, null.fit, null.fit.precision, null.mixture
    return {
        "version": VERSION,
        "order": null.order,
        "response": {
            "values": data.response,
            "levels": data.level_count,
            "mean": null.response_mean,
            "sd": null.response_sd,
        },
        "design": {"values": data.design, "mean": null.covariate_mean, "sd": null.covariate_sd},
        "kinship_blocks": None if mixture else list(data.kinship.batches),
        "components": [
            {"name": one.name, "levels": one.levels, "matrix": one.matrix}
            for one in (mixture.components if mixture else ())
        ],
        "shares": data.shares,
        "grid": [_node_content(node) for node in null.grid],
        "mode": null.centre,
        # Computed again, these would differ in their last bits between machines and numbers of threads.
        "inverse_covariance": {
            **_inverse_content(precision.blocks),
            "log_determinant": precision.blocks_log_determinant,
            "low_rank": precision.low_rank,
            "diagonal": precision.diagonal,
        },
        "coefficients": {
            "prior_variance": precision.prior_variance,
            "root_covariance": precision.root_covariance,
            "data_share": precision.data_share,
        },
        "gaps": {"site_shift": fit.gap_shift, "information": fit.gap_information},
    }


def from_arrays(content: dict[str, Any]) -> NullModel:
    """A fit that scans as the original does, to the last bit."""
    if content["version"] != VERSION:
        raise InputError(
            f"The null fit has format {content['version']}, and this kinlocus reads format {VERSION}. Fit it again."
        )
    response, design, inverse, coefficients, gaps = (
        content[name] for name in ("response", "design", "inverse_covariance", "coefficients", "gaps")
    )
    kinship = BlockDiagonal(tuple(content["kinship_blocks"] or ()))
    data, mixture = Data(response["values"], response["levels"], design["values"], kinship), None
    blocks = BlockDiagonal(tuple(inverse["blocks"]))
    if content["components"]:
        mixture = Mixture.of([Component(one["name"], one["levels"], one["matrix"]) for one in content["components"]])
        data = mixture.weighted(data, content["shares"])
        if "visit_weights" in inverse:
            from kinlocus.mixed.components_visits import VisitBlocks

            blocks = VisitBlocks(mixture.visits, blocks, inverse["visit_precisions"], inverse["visit_weights"])
    precision = Precision(
        blocks=blocks,
        blocks_log_determinant=inverse["log_determinant"],
        prior_variance=coefficients["prior_variance"],
        low_rank=inverse["low_rank"],
        root_covariance=coefficients["root_covariance"],
        data_share=coefficients["data_share"],
        diagonal=inverse["diagonal"],
    )
    grid = tuple(map(_node, content["grid"]))
    mode = grid[content["mode"]]
    fit = Fit(
        data,
        mode.state,
        precision,
        mode.residual,
        mode.log_posterior,
        mode.slope,
        gaps["site_shift"],
        gaps["information"],
    )
    scales = design["mean"], design["sd"], response["mean"], response["sd"]
    return NullModel(data, content["order"], fit, grid, content["mode"], *scales, mixture)


def _inverse_content(blocks: Any) -> dict[str, Any]:
    """With visits the blocks are between people, and each visit has its own precision and its weight in the person."""
    if type(blocks) is not BlockDiagonal:
        return {"blocks": list(blocks._core.batches), "visit_precisions": blocks._own, "visit_weights": blocks._gain}
    return {"blocks": list(blocks.batches)}


def _node_content(node: Node) -> dict[str, Any]:
    return {
        "log_ratio": node.state.log_ratio,
        "sigma": node.state.sigma,
        "log_posterior": node.log_posterior,
        "slope": node.slope,
        "site_means": node.state.working,
        "site_variances": node.state.noise,
        "cut_point_gaps": node.state.gaps,
        "residuals": node.residual,
        "typical_information": node.typical_information,
        "parameters": node.parameters,
        "covariance": node.covariance,
    }


def _node(content: dict[str, Any]) -> Node:
    state = State(*(content[name] for name in ("log_ratio", "site_variances", "site_means", "cut_point_gaps", "sigma")))
    names = ("log_posterior", "slope", "residuals", "typical_information", "parameters", "covariance")
    return Node(state, *(content[name] for name in names))
