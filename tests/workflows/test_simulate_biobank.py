import numpy as np
import pytest
from score_study import read

import kinlocus
from kinlocus.errors import InputError


def test_without_heritability_z_is_standard_normal_with_the_panels_ld(tmp_path):
    options = {"traits": 1, "variants": 8000, "heritability": 0, "locus_effect": 0, "ld": 0.9}
    kinlocus.simulate_biobank(**options, out=tmp_path)
    table = read(tmp_path / "gwas" / "trait_1.tsv")
    z = (table["beta"] / table["standard_error"]).to_numpy()
    assert z.var() == pytest.approx(1, abs=0.12)
    assert np.corrcoef(z[1:], z[:-1])[0, 1] > 0.3


def test_a_size_beyond_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="fewer"):
        kinlocus.simulate_biobank(traits=5000, variants=10_000_000, out=tmp_path)


def test_without_a_folder_the_same_data_stay_in_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    held = kinlocus.simulate_biobank(traits=2, variants=1000, threads=1)
    assert not list(tmp_path.iterdir())
    written = kinlocus.simulate_biobank(traits=2, variants=1000, threads=2, out=tmp_path)

    def scan(data):
        library = kinlocus.library_build(manifest=data.manifest, bfile=data.bfile, genotypes=data.genotypes)
        return kinlocus.bwas(library=library, sumstats=data.outcome, replication=data.replication).meta["z"].to_list()

    assert scan(held) == pytest.approx(scan(written))
