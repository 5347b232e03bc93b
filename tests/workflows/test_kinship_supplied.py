import gzip
import logging
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from kinlocus.errors import InputError
from kinlocus.io.genotypes.samples import read_fam
from kinlocus.options.kinship import KinshipOptions
from kinlocus.relatedness import memory
from kinlocus.workflows.model.relatedness import kinship_inputs, resolve_kinship

N = 12
IDS = [f"{at + 1:02}" for at in range(N)]
PEOPLE = pl.DataFrame({"fid": [f"f{at // 3}" for at in range(N)], "iid": IDS})
TRIO = np.array([[1, 0.0625, 0.5], [0.0625, 1, 0.25], [0.5, 0.25, 1]])
K = np.kron(np.eye(N // 3), TRIO)
ORDER = np.random.default_rng(0).permutation(N)
S = K[np.ix_(ORDER, ORDER)]
"""K in another order than the genotypes."""
S_IDS = [IDS[at] for at in ORDER]
ID_FILE = PEOPLE[ORDER].write_csv(separator="\t", include_header=False)
LOWER = list(zip(*np.tril_indices(N), strict=True))
RELATED = [(i, j) for i, j in LOWER if S[i, j]]


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def labelled(rows):
    return [[iid, *row] for iid, row in zip(S_IDS, rows, strict=True)]


def king_rows(pairs):
    return [["f", S_IDS[i], "f", S_IDS[j], 900, S[i, j] / 2] for i, j in pairs if i != j]


KING_HEADER = ["#FID1", "IID1", "FID2", "IID2", "NSNP", "KINSHIP"]
FORMATS = {
    "gcta": {"x.grm.bin": S[np.tril_indices(N)].astype("<f4").tobytes(), "x.grm.id": ID_FILE},
    "gcta sparse": {"x.grm.sp": lines([i, j, S[i, j]] for i, j in RELATED), "x.grm.id": ID_FILE},
    "gcta text": {
        "x.grm.gz": gzip.compress(lines([i + 1, j + 1, 900, S[i, j]] for i, j in LOWER).encode()),
        "x.grm.id": ID_FILE,
    },
    "rel square": {"x.rel": lines(S), "x.rel.id": "#FID\tIID\n" + ID_FILE},
    "rel square0": {"x.rel": lines(np.tril(S)), "x.rel.id": lines([iid] for iid in ["#IID", *S_IDS])},
    "rel triangle": {"x.rel": lines(S[i, : i + 1] for i in range(N)), "x.rel.id": ID_FILE},
    "rel binary": {"x.rel.bin": S.tobytes(), "x.rel.id": ID_FILE},
    "king triangle": {"x.king": lines(S[i, :i] / 2 for i in range(1, N)), "x.king.id": ID_FILE},
    "king table": {"x.kin0": lines([KING_HEADER, *king_rows(RELATED)])},
    "king tables": {
        "x.kin0": lines([KING_HEADER, *king_rows(RELATED[:9])]),
        "x.kin": lines([["FID", "ID1", "ID2", "Phi", "Kinship"], *([*r[:2], *r[3:]] for r in king_rows(RELATED[9:]))]),
    },
    "gemma": {"x.cXX.txt": lines(K * 0.3)},
    "no ids": {"x.txt": lines(K * 0.3, " ")},
    "half scale": {"x.txt": lines(K / 2)},
    "header": {"x.csv": lines([S_IDS, *S], ",")},
    "header and row names": {"x.txt": lines([S_IDS, *labelled(S)])},
    "columns in another order": {"x.csv": lines([["", *IDS], *labelled(K[ORDER])], ",")},
    "row names": {"x.txt": lines(labelled(S))},
    "fid and iid": {"x.txt": lines([["FID", "IID", *S_IDS], *(["f", *row] for row in labelled(S))])},
    "spreadsheet": {"x.csv": "\ufeff" + lines([["id", *S_IDS], *labelled(S)], ";").replace(".", ",")},
    "labels of pandas": {"x.csv": pd.DataFrame(K).to_csv()},
    "labels of R": {"x.csv": lines([[f'"V{at + 1}"' for at in range(N)], *K], ",")},
    "polmm": {"x.txt": lines([["ID1", "ID2", "Value"], *([S_IDS[i], S_IDS[j], S[i, j]] for i, j in RELATED)])},
    "all pairs": {"x.txt": lines([IDS[i], IDS[j], K[i, j]] for i in range(N) for j in range(N))},
}


def save(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def resolve(grm, people=PEOPLE, **options):
    source = SimpleNamespace(people=people)
    return resolve_kinship(KinshipOptions(grm=grm, **options), source, np.arange(people.height), 1, 1)


def dense(relatedness, people=None):
    matrix = relatedness.matrix(relatedness.people if people is None else people)
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_matrix(tmp_path, name):
    relatedness = resolve(save(tmp_path, FORMATS[name]))
    np.testing.assert_allclose(dense(relatedness), K, atol=1e-6)
    np.testing.assert_allclose(dense(relatedness, np.array([5, 0, 2])), K[np.ix_([5, 0, 2], [5, 0, 2])], atol=1e-6)
    assert relatedness.on_grm_scale and not relatedness.loco_chromosomes


@pytest.mark.parametrize("given", ["x", "x.grm", "x.grm.id", "x.grm.bin", "."])
def test_prefix_file_or_folder(tmp_path, given):
    save(tmp_path, FORMATS["gcta"])
    assert {path.name for path in kinship_inputs(KinshipOptions(grm=tmp_path / given))} == {"x.grm.bin", "x.grm.id"}


@pytest.mark.parametrize(
    "matrix",
    [
        K,
        sparse.coo_matrix(K),
        pd.DataFrame(S, index=S_IDS, columns=S_IDS),
        pd.DataFrame(S, index=S_IDS),
        pl.DataFrame([(S_IDS[i], S_IDS[j], S[i, j]) for i, j in RELATED], ["ID1", "ID2", "Value"], orient="row"),
    ],
)
def test_matrices_in_memory(matrix):
    np.testing.assert_allclose(dense(resolve(matrix)), K)


def test_people_absent_from_the_matrix(tmp_path):
    more = pl.concat([pl.DataFrame({"fid": ["z"], "iid": ["z"]}), PEOPLE])
    assert resolve(save(tmp_path, FORMATS["gcta"]), more).people.tolist() == list(range(1, N + 1))
    # KING's table holds only relatives, so somebody in no pair is unrelated.
    assert dense(resolve(save(tmp_path, FORMATS["king table"]), more))[0].tolist() == [1] + [0] * N


def test_pandas_labels_do_not_shift_people_numbered_from_one(tmp_path):
    numbered = PEOPLE.with_columns(pl.col("iid").str.strip_chars_start("0"))
    np.testing.assert_allclose(dense(resolve(save(tmp_path, FORMATS["labels of pandas"]), numbered)), K)


def test_scales_are_named(caplog):
    caplog.set_level(logging.INFO)
    np.testing.assert_array_equal(dense(resolve(K * 1.1)), K * 1.1)
    assert resolve(K / 2).facts["scale"] == "kinship"
    assert "doubled" in caplog.text
    ibs = resolve(0.7 + 0.3 * K)
    centring = np.eye(N) - 1 / N
    centred = centring @ K @ centring
    np.testing.assert_allclose(dense(ibs), centred / centred.diagonal().mean(), atol=1e-12)
    assert not ibs.on_grm_scale and "not comparable" in caplog.text


def test_twins_are_listed_and_singular_is_fine(caplog):
    rows = [0, *range(N - 1)]
    twins = K[np.ix_(rows, rows)]
    relatedness = resolve(twins)
    np.testing.assert_array_equal(dense(relatedness), twins)
    assert relatedness.facts["duplicate_pairs"] == [["01", "02"]]
    assert "01 and 02" in caplog.text


def with_lowest_eigenvalue(lowest):
    values, vectors = np.linalg.eigh(K + 0.01 * np.cos(np.outer(range(N), range(N))))
    return vectors * np.array([lowest, *values[1:]]) @ vectors.T


def test_small_negative_eigenvalues_are_clipped():
    np.testing.assert_allclose(dense(resolve(with_lowest_eigenvalue(-0.03))), with_lowest_eigenvalue(0), atol=1e-9)
    star = np.eye(N)  # a father and his children by different mothers, whose own links fell below a cutoff
    star[0, 1:7] = star[1:7, 0] = 0.5
    assert np.linalg.eigvalsh(dense(resolve(sparse.csr_array(star))))[0] > -1e-9


def altered(value, *places):
    matrix = K.copy()
    for place in places:
        matrix[place] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (with_lowest_eigenvalue(-0.5), "far from positive semi-definite"),
        (altered(3, (0, 1), (1, 0)), "'01' with '02' is 3"),
        (altered(np.nan, (0, 1), (1, 0)), "is nan"),
        (altered(0.3, (0, 1)), "symmetric"),
        (altered(0, (4, 4)), "'05' with '05' is 0"),
        (1 - K, "distances"),
        (K[1:, 1:], "11 rows for 12 people"),
        (K[1:], "square"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        dense(resolve(matrix))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (FORMATS["gcta"] | {"x.grm.bin": FORMATS["gcta"]["x.grm.bin"][:-4]}, "truncated"),
        ({"x.grm.bin": b"1234"}, "needs the .id file"),
        ({"x.grm.sp": "0 0 1\n12 0 0.5\n", "x.grm.id": ID_FILE}, "line 2, column 1: '12' is not one of the 12"),
        ({"x.grm.sp": "0 0 1\n1 0 0.5\n", "x.grm.id": ID_FILE}, "lacks the diagonal"),
        ({"x.rel": lines(S[:-1]), "x.rel.id": ID_FILE}, "11 rows of 12 fields"),
        ({"x.txt": lines(K[:-1])}, "11 rows of 12 fields"),
        ({"x.txt": lines(K)[:-9]}, "line 12: 10 values where 12"),
        ({"x.txt": lines(K).replace("0.5", "half", 1)}, "line 1: 'half' is not a number"),
        ({"x.txt": "ID1 ID2 Value\n01 02 0.5\n"}, "--grm-scale"),
        ({"x.txt": "ID1 ID2 Value\n01 01 1\n01 02 0.5\n02 01 0.4\n"}, "two values"),
        ({"x.txt": "ID1 ID2 Value\na a 1\n"}, "none of the genotyped people"),
    ],
)
def test_bad_files_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        resolve(save(tmp_path, files))


def test_a_dense_matrix_too_large_for_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1000)
    with pytest.raises(InputError, match="Use sparse kinship"):
        resolve(save(tmp_path, FORMATS["gcta"]))


def test_examples_of_gmmat_and_polmm(shared_data):
    gmmat = resolve(shared_data / "gmmat/GRM.txt.bz2", read_fam(shared_data / "gmmat/geno.fam"))
    np.testing.assert_allclose(dense(gmmat), pd.read_table(shared_data / "gmmat/GRM.txt.bz2"), atol=1e-3)
    polmm = resolve(shared_data / "polmm/SparseGRM.txt", read_fam(shared_data / "polmm/simuPLINK.fam"))
    assert len(polmm.people) == 1000
    assert dense(polmm)[0, 0] == pytest.approx(0.9550625)


@pytest.mark.parametrize("iids", [ORDER + 1, np.arange(N) + 4], ids=["shuffled", "overlapping"])
def test_the_row_numbers_of_r_are_not_matched_to_numbered_people(tmp_path, iids):
    people = PEOPLE.with_columns(iid=pl.Series(iids).cast(pl.String))
    rows = [["", *(f"V{at + 1}" for at in range(N))], *([at + 1, *row] for at, row in enumerate(K))]
    np.testing.assert_allclose(dense(resolve(save(tmp_path, {"x.csv": lines(rows, ",")}), people)), K)


def test_numbers_that_may_be_rows_or_people_need_stating():
    people = PEOPLE.with_columns(iid=pl.Series(np.arange(N) + 4).cast(pl.String))
    matrix = pd.DataFrame(K, index=range(1, N + 1), columns=range(1, N + 1))
    with pytest.raises(InputError, match="--grm-ids"):
        resolve(matrix, people)
    np.testing.assert_allclose(dense(resolve(matrix, people, grm_ids=people["iid"])), K)
