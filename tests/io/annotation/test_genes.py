import gzip

import numpy as np
import polars as pl
import pytest

from kinlocus.errors import InputError
from kinlocus.io import table_rows
from kinlocus.io.annotation import builds
from kinlocus.io.annotation.genes import read_genes
from kinlocus.io.annotation.location import locate


def random_genes(seed):
    random = np.random.default_rng(seed)
    genes = []
    for number in range(60):
        edges = random.integers(1, 900_000) + np.sort(random.choice(60_000, 2 * random.integers(1, 5), replace=False))
        chromosome, strand = str(random.choice(["1", "2", "X"])), str(random.choice(["+", "-"]))
        genes.append((f"G{number}", chromosome, strand, edges.reshape(-1, 2).tolist(), bool(random.random() < 0.5)))
    return genes


def write(path, genes, style):
    lines = []
    for name, chromosome, strand, exons, is_coding in genes:
        kind = "protein_coding" if is_coding else "lncRNA"
        refseq = f"NC_{23 if chromosome == 'X' else int(chromosome):06}.11"
        sequence = {"ucsc": f"chr{chromosome}", "refseq": refseq}.get(style, chromosome)
        gene, transcript, exon = {
            "ensembl": [f'gene_id "E{name}"; havana_gene "H"; gene_name "{name}"; gene_biotype "{kind}";'] * 3,
            "ucsc": [None, None, f'gene_id "{name}"; transcript_id "T{name}";'],
            "gff3": [
                f"ID=gene:E{name};Name={name};biotype={kind}",
                f"ID=T{name};Parent=gene:E{name};Name=t",
                f"Parent=T{name};Name=e",
            ],
            "refseq": [f"ID=gene-{name};gene_biotype={kind}", f"ID=T{name};Parent=gene-{name}", f"ID=e;Parent=T{name}"],
        }[style]
        span = [exons[0][0], exons[-1][1]]
        rows = [("gene", span, gene), ("transcript", span, transcript), *(("exon", one, exon) for one in exons)]
        rows += [("CDS", exons[0], exon)] * is_coding
        lines += [
            f"{sequence}\tx\t{what}\t{at[0]}\t{at[1]}\t.\t{strand}\t.\t{text}\n" for what, at, text in rows if text
        ]
    path.write_text("".join(lines))
    return path


def by_search(genes, chromosome, position):
    found = []
    for name, on, strand, exons, is_coding in genes:
        if on == chromosome:
            distance = max(exons[0][0] - position, position - exons[-1][1], 0)
            in_exon = any(start <= position <= end for start, end in exons)
            side = "upstream" if (position < exons[0][0]) == (strand == "+") else "downstream"
            location = "exon" if in_exon else "intron" if not distance else side if distance <= 5000 else "intergenic"
            found.append((not in_exon, distance, not is_coding, name, location))
    _, distance, _, name, location = min(found)
    return location, name, distance


@pytest.mark.parametrize("style", ["ensembl", "ucsc", "gff3", "refseq"])
def test_locations_equal_a_search_of_every_gene(tmp_path, style):
    genes = random_genes(1)
    shifts = (-5001, -5000, -1, 0, 1, 5000, 5001, 40_000)
    spots = [(on, max(edge + by, 1)) for _, on, _, exons, _ in genes for edge in np.ravel(exons) for by in shifts]
    places = np.array([(1001 if on == "X" else int(on)) << 32 | at for on, at in spots])
    located = locate(places, read_genes(write(tmp_path / "genes", genes, style)))
    assert located.select("location", "gene", "gene_distance").rows() == [by_search(genes, *spot) for spot in spots]
    coding = [gene for gene in genes if gene[4]]
    assert located["coding_gene"].to_list() == [by_search(coding, *spot)[1] for spot in spots]


@pytest.mark.parametrize("style", ["ensembl", "ucsc", "gff3"])
def test_pieces_order_line_ends_and_sequences_change_nothing(tmp_path, monkeypatch, style):
    plain = write(tmp_path / "genes", random_genes(2), style)
    expected, lines = read_genes(plain), plain.read_text().splitlines()
    np.random.default_rng(0).shuffle(lines)
    text = "\ufeff#comment\r\n" + "\r\n".join([*lines[:9], "", "###", *lines[9:], "##FASTA", ">1", "ACGT"])
    (tmp_path / "other").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(table_rows, "PIECE_BYTES", 3000)
    found = read_genes(tmp_path / "other")
    assert found.genes.equals(expected.genes)
    assert found.exons.equals(expected.exons)


def test_copies_of_a_gene_are_not_joined(tmp_path):
    line = 'chr1\tx\texon\t{}\t{}\t.\t+\t.\tgene_id "U6"; transcript_id "{}";\n'
    (tmp_path / "g.gtf").write_text(line.format(100, 200, "a") + line.format(900_000, 900_100, "b"))
    places = np.array([1 << 32 | 400_000, 2 << 32 | 150])
    assert locate(places, read_genes(tmp_path / "g.gtf"))["location"].to_list() == ["intergenic", None]


def test_a_bed_of_genes_claims_no_exons_or_strands(tmp_path):
    (tmp_path / "g.bed").write_text("chr1\t10000\t20000\tA\nchr1\t50000\t60000\tB\n")
    places = 1 << 32 | np.array([10_000, 10_001, 20_000, 30_000])
    located = locate(places, read_genes(tmp_path / "g.bed"))
    assert located["location"].to_list() == ["flanking", "gene", "gene", "intergenic"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1\tx\texon\t5\t9\t.\t+", "line 3: it does not have nine fields"),
        ('1\tx\texon\t9\t5\t.\t+\t.\tgene_id "A";', "line 3: its start and end"),
        ('1\tx\texon\tfive\t9\t.\t+\t.\tgene_id "A";', "line 3: its start and end"),
        ('1\tx\texon\t5\t9\t.\t1\t.\tgene_id "A";', "line 3: its strand"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, line, message):
    (tmp_path / "g.gtf").write_text(f'#\n1\tx\tgene\t1\t9\t.\t+\t.\tgene_id "A";\n{line}\n')
    with pytest.raises(InputError, match=message):
        read_genes(tmp_path / "g.gtf")


@pytest.mark.parametrize(
    ("top", "name", "build"),
    [
        ("#!genome-build GRCh38.p13", "a", "GRCh38"),
        ("#!genome-build Ensembl GRCm39", "a", "GRCm39"),
        ("##description: annotation of the human genome (GRCh38), version 44 - mapped to GRCh37", "a", "GRCh37"),
        ("##sequence-region chr2 1 243199373", "a", "GRCh37"),
        ('#!genome-build GRCh38\n19\tx\tgene\t45409011\t45412650\t.\t+\t.\tgene_id "APOE";', "a", "GRCh37"),
        ('19\tx\tgene\t50100000\t50104000\t.\t+\t.\tgene_id "APOE";', "a", builds.NEITHER),
        ("", "hg19.refGene.gtf", "GRCh37"),
        ("", "hg19_to_hg38.gtf", None),
    ],
)
def test_signs_of_the_build(tmp_path, top, name, build):
    (tmp_path / name).write_text(f'{top}\n1\tx\tgene\t1\t9\t.\t+\t.\tgene_id "A";\n')
    assert next((sign.build for sign in read_genes(tmp_path / name).signs), None) == build


def test_ensembls_gtf_and_gff3_agree(shared_data):
    gtf, gff = (read_genes(shared_data / "annotation" / f"test.{kind}.gz") for kind in ("gtf", "gff"))
    assert gtf.genes.height == 42
    assert gtf.genes.join(gff.genes, on=gtf.genes.columns, how="anti").is_empty()
    places = np.arange(gtf.genes["first"][0], gtf.genes["last"][-3], 37)
    assert locate(places, gtf).select("location", "gene").equals(locate(places, gff).select("location", "gene"))
    assert gff.signs[0].build == "GRCh38"


def test_real_genes_show_their_build(shared_data):
    known = read_genes(shared_data / "annotation" / "genes-v36-hg19.bed")
    assert known.signs[0] == ("GRCh37", "the position of MTHFR and MCM6")
    assert builds.past_the_end(known.genes["last"].to_numpy(), "GRCh37") is None
    assert known.genes.filter(pl.col("name") == "APOE").height == 1


@pytest.mark.parametrize("coding", ["A", "B"])
def test_of_distant_genes_with_the_same_end_the_coding_one_wins(tmp_path, coding):
    genes = [(name, "1", "+", [[50_000, 60_000]], name == coding) for name in "AB"]
    write(tmp_path / "genes.gtf", genes, "ensembl")
    places = np.array([10_000, 100_000]) | 1 << 32
    assert locate(places, read_genes(tmp_path / "genes.gtf"))["gene"].to_list() == [coding] * 2
