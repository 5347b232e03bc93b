import polars as pl
import pytest

import kinlocus

GENES = """\
19\tx\tgene\t1000000\t1010000\t.\t-\t.\tgene_id "1"; gene_name "NEG"; gene_biotype "protein_coding";
19\tx\texon\t1000000\t1000100\t.\t-\t.\tgene_id "1";
19\tx\tgene\t5000000\t5010000\t.\t+\t.\tgene_id "2"; gene_name "HLA-X"; gene_biotype "lncRNA";
19\tx\texon\t5000000\t5000100\t.\t+\t.\tgene_id "2";
"""
CATALOG = [
    ("At the lead", "rs77", "1", "19", "1012000", "NR"),
    ("In a haplotype", "rs99; rs2", "", "19;19", "7;8", "NR"),
    ('"Close by', "rs50", "50", "19", "9040000", "NR"),
    ("In the gene", "rs60", "60", "", "", "OTHER - HLA-X"),
    ("Elsewhere", "rs70", "70", "3", "1012000", "HLA"),
]


def results(positions=(1_012_000, 5_005_000, 9_000_000), ids=("rs1", "rs2", "rs3")):
    z = [9.0, 8.0, 7.0, 0.1][: len(ids)]
    table = {"rsid": ids, "chromosome": 19, "base_pair_location": positions, "beta": z, "standard_error": 1.0}
    return pl.DataFrame(table | {"effect_allele": "A", "other_allele": "G", "effect_allele_frequency": 0.7})


def write(path, text):
    path.write_text(text)
    return path


def catalog(folder, *, current=True, rows=CATALOG):
    header = "Disease/Trait\tSNPs\tSnp_id_current\tChr_id\tChr_pos\tMapped_gene"
    return write(folder / "c.tsv", "\n".join([header.upper() if current else header, *map("\t".join, rows)]) + "\n")


@pytest.fixture
def genes(tmp_path):
    return write(tmp_path / "genes.gtf", "#!genome-build GRCh38.p14\n" + GENES)


def test_genes_regulatory_regions_and_known_traits(tmp_path, genes):
    regulatory = write(
        tmp_path / "r.bed", "chr19\t1011999\t1012000\nchr19\t5005000\t5005010\nchr19\t8999000\t9000000\n"
    )
    files = {"genes": genes, "regulatory": regulatory, "catalog": catalog(tmp_path)}
    found = kinlocus.loci(results(), **files, build="hg38", out=tmp_path / "out")
    assert found.loci.select("location", "gene", "gene_distance", "coding_gene", "regulatory", "genes").rows() == [
        ("upstream", "NEG", 2000, "NEG", True, None),
        ("intron", "HLA-X", 0, "NEG", False, "HLA-X"),
        ("regulatory", "HLA-X", 3_990_000, "NEG", True, None),
    ]
    assert found.known.select("locus", "match", "known_trait").rows() == [
        (1, "lead variant", "At the lead"),
        (2, "lead variant", "In a haplotype"),
        (2, "gene", "In the gene"),
        (3, "nearby", "Close by"),
        (3, "gene", "In the gene"),
    ]
    assert "HLA-X &gt;" in (tmp_path / "out" / "trait.locus2.svg").read_text()
    assert list(found.plots) == ["effect_frequency", "locations", "locus1", "locus2", "locus3"]


@pytest.mark.parametrize(("build", "current"), [("GRCh37", True), (None, True), ("GRCh38", False)])
def test_a_catalog_on_another_or_an_unknown_build_is_not_matched_by_position(tmp_path, build, current):
    found = kinlocus.loci(results(), catalog=catalog(tmp_path, current=current), build=build)
    assert found.known["known_trait"].to_list() == ["At the lead", "In a haplotype"]


def test_builds_that_differ_or_could_are_refused(tmp_path, genes):
    with pytest.raises(kinlocus.InputError, match="is GRCh38, but the variants are on GRCh37"):
        kinlocus.loci(results(), genes=genes, build="hg19")
    with pytest.raises(kinlocus.InputError, match="State it with --build"):
        kinlocus.loci(results(), genes=genes)
    with pytest.raises(kinlocus.InputError, match="past that chromosome's end"):
        kinlocus.loci(results(), regulatory=write(tmp_path / "r.bed", "19\t59000000\t59000100\n"), build="GRCh38")
    with pytest.raises(kinlocus.InputError, match="past that chromosome's end"):
        kinlocus.loci(results((1, 2, 59_000_000)), genes=genes, build="GRCh38")


def test_positions_outweigh_a_wrong_statement(tmp_path, genes):
    on_37 = results((1, 2, 3, 45_411_941), ("rs1", "rs2", "rs3", "rs429358"))
    with pytest.raises(kinlocus.InputError, match="position of rs429358"):
        kinlocus.loci(on_37, genes=genes, build="GRCh38")
    with pytest.raises(kinlocus.InputError, match="variants are on GRCh37"):
        kinlocus.loci(on_37, genes=genes)
    elsewhere = catalog(tmp_path, rows=[("A", f"rs{at}", str(at), "19", str(at), "") for at in (1, 2, 3)])
    with pytest.raises(kinlocus.InputError, match="Catalog has other positions"):
        kinlocus.loci(results(), genes=genes, catalog=elsewhere, build="GRCh38")


def test_a_file_that_shows_no_build_is_a_caution(tmp_path):
    kinlocus.loci(results(), genes=write(tmp_path / "g.gtf", GENES), out=tmp_path / "out")
    assert "does not show its genome build" in (tmp_path / "out" / "report.html").read_text()


def test_both_layouts_of_the_real_catalog(shared_data):
    folder = shared_data / "annotation"
    apoe = results((45_395_619,), ("rs2075650",))
    old = kinlocus.loci(
        apoe, genes=folder / "genes-v36-hg19.bed", catalog=folder / "gwascatalog20120320.txt.gz", build="hg19"
    )
    assert old.loci["gene"].item() == "TOMM40"
    assert "Alzheimer's disease" in old.known.filter(match="lead variant")["known_trait"]
    current = kinlocus.loci(results((1,), ("rs2856816",)), catalog=folder / "gwas_catalog_associations.tsv")
    assert current.known.select("known_p_value", "study").row(0) == ("2E-17", "GCST004600")


def test_each_variant_of_a_haplotype_or_an_interaction_has_its_position(tmp_path):
    rows = [
        ("Haplotype", "rs98; rs99", "", "19;19", "7;5005000", "NR"),
        ("Interaction", "rs96 x rs97", "", "3 x 19", "1012000 x 9000500", "NR"),
        ("Unpaired", "rs94; rs95", "", "19", "7;1012000", "NR"),
    ]
    known = kinlocus.loci(results(), catalog=catalog(tmp_path, rows=rows), build="GRCh38").known
    expected = [(2, "lead variant", "Haplotype"), (3, "nearby", "Interaction")]
    assert known.select("locus", "match", "known_trait").rows() == expected
