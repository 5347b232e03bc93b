"""Results in the GWAS Catalog's format, GWAS-SSF: sorted, compressed, indexed and described."""

from kinlocus.io.ssf.metadata import SsfMetadata
from kinlocus.io.ssf.reading import read_results
from kinlocus.io.ssf.rows import has_rsids
from kinlocus.io.ssf.writer import Encoded, SsfCollector, SsfOutput, SsfSink, SsfWriter, open_writer

__all__ = [
    "Encoded",
    "SsfCollector",
    "SsfMetadata",
    "SsfOutput",
    "SsfSink",
    "SsfWriter",
    "has_rsids",
    "open_writer",
    "read_results",
]
