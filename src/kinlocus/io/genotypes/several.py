"""Several files of the same people, read as one."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.source import Block, Deferred, GenotypeSource, Part, Wanted
from kinlocus.kernels.packed import PeopleSubset, decode, pack


class SeveralFiles:
    """People come in the first file's order."""

    def __init__(self, sources: Sequence[GenotypeSource]) -> None:
        self.people = sources[0].people
        self.paths = list(dict.fromkeys(path for source in sources for path in source.paths))
        counts = [source.variant_count for source in sources]
        self.variant_count = None if None in counts else sum(filter(None, counts))
        self._sources = [(source, _order(sources[0], source)) for source in sources]

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        for source, order in self._sources:
            for part in source.parts(size, wanted):
                yield part if order is None else Deferred(_reordered, part, order)


def _order(first: GenotypeSource, other: GenotypeSource) -> PeopleSubset | None:
    """Where the first file's people are in another, or None if they are in the same places."""
    ours, theirs = (source.people.select(pl.col("fid").fill_null("0"), "iid") for source in (first, other))
    if ours.equals(theirs):
        return None
    for has, lacks, only in ((first, other, (ours, theirs)), (other, first, (theirs, ours))):
        absent = only[0].join(only[1], on=["fid", "iid"], how="anti", maintain_order="left")
        if absent.height:
            names = ", ".join(iid if fid == "0" else f"{fid} {iid}" for fid, iid in absent.head(3).rows())
            raise InputError(
                f"{lacks.paths[0]} lacks {absent.height:,} of the people in {has.paths[0]} ({names}). Give files with "
                "the same people, or analyse each in a run of its own."
            )
    places = ours.join(theirs.with_row_index(), on=["fid", "iid"], maintain_order="left")["index"]
    return PeopleSubset(places.to_numpy(), theirs.height)


def _reordered(part: Part, order: PeopleSubset) -> Block:
    block = part.load()
    if block.genotypes.dtype == np.uint8:
        genotypes = np.empty_like(block.genotypes)
        step = max(1, (1 << 18) // len(order))
        for start in range(0, len(genotypes), step):
            genotypes[start : start + step] = pack(decode(block.genotypes[start : start + step], order))
    else:
        genotypes = decode(block.genotypes, order)
    return Block(block.variants, genotypes, None if block.sex is None else block.sex[order.indices])
