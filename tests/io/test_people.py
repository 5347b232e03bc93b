import polars as pl
import pytest

from kinlocus.errors import InputError
from kinlocus.io.people import select_people

PEOPLE = pl.DataFrame({"fid": ["a", "a", "b", "b"], "iid": ["007", "7", "x", "y"]})
NUMBERED = pl.DataFrame({"fid": ["1", "1", "2", "2", "2"], "iid": ["1", "2", "1", "2", "3"]})


def listing(folder, text):
    (folder / "list.txt").write_text(text)
    return folder / "list.txt"


@pytest.mark.parametrize(
    "text",
    ["y\n007\n", "b y\na 007\nb y\n", "#FID\tIID\nb\ty\na\t007\n", "IID,FID\ny,b\n007,a", "y y\n007 007\nz z\n",
     "a 007 0 0 1 -9\nb y 0 0 2 -9\n", "007 outlier\ny duplicate\n", "People to keep\n\n007\ny\n"],
)  # fmt: skip
def test_forms_of_a_list(tmp_path, text):
    assert select_people(PEOPLE, listing(tmp_path, text), None).tolist() == [0, 3]
    assert select_people(PEOPLE, None, listing(tmp_path, text)).tolist() == [1, 2]


def test_lists_in_memory():
    assert select_people(PEOPLE, ["x", "y", "7"], pl.DataFrame({"IID": ["y"]})).tolist() == [1, 2]
    assert select_people(NUMBERED, [(2, 1), [1, 2]], []).tolist() == [1, 2]


def test_family_decides_where_iids_repeat(tmp_path):
    assert select_people(NUMBERED, listing(tmp_path, "2 1\n1 3\n"), None).tolist() == [2]
    with pytest.raises(InputError, match="Add an FID column"):
        select_people(NUMBERED, listing(tmp_path, "1\n"), None)


def test_ids_joined_by_plink_in_a_vcf(tmp_path):
    people = pl.DataFrame({"fid": [None, None], "iid": ["a_1", "b_1"]}, schema_overrides={"fid": pl.String})
    assert select_people(people, listing(tmp_path, "b 1\n"), None).tolist() == [1]


def test_lists_that_match_nobody(tmp_path, caplog):
    assert len(select_people(PEOPLE, None, listing(tmp_path, ""))) == 4
    assert len(select_people(PEOPLE, None, listing(tmp_path, "q\n"))) == 4
    assert "1 of its 1 people are not genotyped" in caplog.text
    with pytest.raises(InputError, match="leading zeros"):
        select_people(PEOPLE, listing(tmp_path, "07\n"), None)
    with pytest.raises(InputError, match="leave nobody"):
        select_people(PEOPLE, ["x"], ["x"])
    with pytest.raises(InputError, match="fewer fields"):
        select_people(PEOPLE, None, listing(tmp_path, "x\na 7\nb y\n"))


def test_a_relative_without_genotypes_does_not_remove_the_familys_namesake(tmp_path):
    people = pl.DataFrame({"fid": ["p1", "p1", "p2"], "iid": ["p1", "p1_mother", "p2"]})
    assert select_people(people, None, listing(tmp_path, "p1 p1_father\n")).tolist() == [0, 1, 2]


def test_whole_numbers_as_pandas_and_r_write_them(tmp_path):
    people = pl.DataFrame({"fid": "0", "iid": ["12", "100000", "1200000", "7", "7.0"]})
    assert select_people(people, None, listing(tmp_path, "12.0\n1e+05\n1.2e+06\n7.0\n")).tolist() == [3]


@pytest.mark.parametrize("written", ["01001", "1,001", "1.001E+03"])
def test_a_changed_id_does_not_keep_somebody_who_is_to_be_removed(tmp_path, written):
    people = pl.DataFrame({"fid": "0", "iid": ["1001", "1002"]})
    with pytest.raises(InputError, match="write them as the genotype file does"):
        select_people(people, None, listing(tmp_path, f"FID\tIID\n0\t{written}\n"))
