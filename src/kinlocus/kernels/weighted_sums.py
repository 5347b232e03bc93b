"""Sums over the weights of many scores. Score `t` has the weights from `starts[t]` up to `stops[t]`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from kinlocus.kernels.linkage import LOW_BITS
from kinlocus.kernels.packed import DOSAGE_OF_CODE, popcount

_CALLED_DOSAGES = np.nan_to_num(DOSAGE_OF_CODE.astype(float))[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3]


@njit(cache=True, nogil=True)
def cut_weights(offsets: np.ndarray, variants: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[edges, scores]: the first weight of each score on a variant at or after each edge."""
    cuts = np.empty((len(edges), len(offsets) - 1), dtype=np.int64)
    for score in range(len(offsets) - 1):
        at = offsets[score]
        for index in range(len(edges)):
            while at < offsets[score + 1] and variants[at] < edges[index]:
                at += 1
            cuts[index, score] = at
    return cuts


@njit(cache=True, nogil=True)
def add_evidence(
    starts: np.ndarray,
    stops: np.ndarray,
    variants: np.ndarray,
    weights: np.ndarray,
    variance: np.ndarray,
    z: np.ndarray,
    standard_error: np.ndarray,
    blocks: np.ndarray,
    parts: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Adds w z sqrt(v) to `parts[score, block]`, over the variants that have a z.

    `totals[score]` gains their number, w2 v, and for those with a standard error w2 v and w2 sqrt(v) / se.
    """
    for score in range(len(starts)):
        count = covered = with_error = precision = 0.0
        for at in range(starts[score], stops[score]):
            variant, weight = variants[at], weights[at]
            if np.isnan(z[variant]):
                continue
            scaled = weight * np.sqrt(variance[variant])
            parts[score, blocks[variant]] += scaled * z[variant]
            count += 1
            covered += scaled * scaled
            if standard_error[variant] > 0:
                with_error += scaled * scaled
                precision += weight * scaled / standard_error[variant]
        totals[score, 0] += count
        totals[score, 1] += covered
        totals[score, 2] += with_error
        totals[score, 3] += precision


_BATCH = 64  # variants whose rows stay in the first-level cache


@intrinsic
def _add_word(typing_context: Any, scores: Any, words: Any, starts: Any, weights: Any, count: Any, table: Any) -> Any:
    """For each k under `count`, adds `weights[k]` times the 32 dosages of `words[starts[k]]` to `scores[:32]`.

    The sums stay in eight vector registers, which is several times as fast as what LLVM makes of plain loops.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, integer = ir.VectorType(ir.DoubleType(), 4), ir.IntType(64)

        def address(argument: int, kind: Any, index: Any) -> Any:
            data = context.make_array(signature.args[argument])(context, builder, arguments[argument]).data
            return builder.gep(builder.bitcast(data, kind.as_pointer()), [index], source_etype=kind)

        def load(argument: int, kind: Any, index: Any) -> Any:
            return builder.load(address(argument, kind, index), align=8, typ=kind)

        sums = [cgutils.alloca_once_value(builder, load(0, vector, integer(byte))) for byte in range(8)]
        with cgutils.for_range(builder, arguments[4]) as loop:
            word, weight = load(1, integer, load(2, integer, loop.index)), load(3, ir.DoubleType(), loop.index)
            factors = ir.Constant(vector, None)
            for lane in range(4):
                factors = builder.insert_element(factors, weight, ir.IntType(32)(lane))
            for byte, total in enumerate(sums):
                dosages = load(5, vector, builder.and_(builder.lshr(word, integer(8 * byte)), integer(255)))
                product = builder.fmul(factors, dosages, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for byte, total in enumerate(sums):
            builder.store(builder.load(total), address(0, vector, integer(byte)), align=8)

    return types.void(scores, words, starts, weights, types.int64, table), generate


@njit(cache=True, nogil=True)
def add_scores(
    starts: np.ndarray,
    stops: np.ndarray,
    variants: np.ndarray,
    weights: np.ndarray,
    used: np.ndarray,
    words: np.ndarray,
    filler: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Adds weight times dosage to `scores[score, person]`, over the `used` variants. `scores` has 32 people a word.

    A missing call counts `filler`, which is 0 for a variant that has none.
    """
    width, flat = words.shape[1], words.ravel()
    row_starts, batch = np.empty(_BATCH, dtype=np.int64), np.empty(_BATCH)
    for score in range(len(starts)):
        at = starts[score]
        while at < stops[score]:
            count = 0
            while at < stops[score] and count < _BATCH:
                variant = variants[at]
                row_starts[count], batch[count] = variant * width, weights[at]
                count += used[variant]
                if used[variant] and filler[variant]:
                    _add_to_missing(words[variant], weights[at] * filler[variant], scores[score])
                at += 1
            for word in range(width):
                _add_word(scores[score, 32 * word :], flat[word:], row_starts, batch, count, _CALLED_DOSAGES)  # type: ignore[call-arg]


@njit(cache=True, nogil=True)
def _add_to_missing(words: np.ndarray, amount: float, score: np.ndarray) -> None:
    for index in range(len(words)):
        missing = words[index] & ~(words[index] >> np.uint64(1)) & LOW_BITS
        while missing:
            rest = missing & (missing - np.uint64(1))
            score[32 * index + popcount((missing ^ rest) - np.uint64(1)) // 2] += amount
            missing = rest
