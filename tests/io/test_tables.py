import bz2
import gzip
import lzma
from compression import zstd
from contextlib import suppress

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from kinlocus.errors import InputError
from kinlocus.io import table_rows
from kinlocus.io.tables import open_table, read_list, read_table

CLEAN = "FID\tIID\tscore\tsite\nf1\t007\t1.5\tnorth\nf1\t008\tNA\tsouth\nf2\t9\t-2.25\tnorth\n"
ROWS = CLEAN.splitlines()
ALIGNED = "".join("".join(f"{cell:>9}" for cell in row.split()) + " \n" for row in ROWS)

FORMS = {
    "tabs": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "semicolons with decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "tabs with decimal commas": CLEAN.replace(".", ","),
    "spaces with decimal commas": CLEAN.replace(".", ",").replace("\t", " "),
    "spaces": CLEAN.replace("\t", " "),
    "aligned": ALIGNED,
    "spaces in the header only": CLEAN.replace("\t", " ", 3),
    "tabs in the header only": ROWS[0] + "\n" + "\n".join(ROWS[1:]).replace("\t", " "),
    "crlf and bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("south\n", "south\n\n  \n") + "\t\t\t\n\n",
    "title": "Scores of the study\n\n" + CLEAN,
    "padded title": "Scores,,,\n,,,\n" + CLEAN.replace("\t", ","),
    "title over spaces": "The scores of our first study\n" + CLEAN.replace("\t", " "),
    "double hash": "##source=x\n##a b c d\n#" + CLEAN,
    "comment": "# made by us today\n#format=2\n" + CLEAN.replace("\t", " "),
    "letter case": CLEAN.replace("IID", "iid").replace("score", "SCORE "),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row.split()) + "\n" for row in ROWS),
    "trailing separator": CLEAN.replace("\n", "\t\n"),
    "trailing separator below the header": CLEAN.replace("h\n", "h\t\n"),
    "row names of R": ROWS[0] + "\n" + "".join(f"{at}\t{row}\n" for at, row in enumerate(ROWS[1:], 1)),
}


def write(folder, content, name="table.txt"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(table):
    assert table.raw("fid").to_list() == ["f1", "f1", "f2"]
    assert table.raw("IID").to_list() == ["007", "008", "9"]
    assert table.numbers("score").to_list() == [1.5, None, -2.25]
    assert table.text("site").to_list() == ["north", "south", "north"]


@pytest.mark.parametrize("expected", [(), ["iid"]])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_table(tmp_path, form, expected):
    assert_clean(read_table(write(tmp_path, FORMS[form]), expected=expected))


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress, bz2.compress, lzma.compress])
def test_compressed_in_several_members_and_truncated(tmp_path, compress):
    content = compress(CLEAN[:30].encode()) + compress(CLEAN[30:].encode())
    assert_clean(read_table(write(tmp_path, content)))
    with pytest.raises(InputError, match="truncated"):
        read_table(write(tmp_path, content[:-6]))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_damaged_later_member_is_never_taken_for_the_end(tmp_path, compress):
    first, second = compress(b"id\tp\na\t1\n"), compress(b"".join(b"v%d\t2\n" % row for row in range(30)))
    assert len(read_table(write(tmp_path, first + second + bytes(8)))) == 31
    for at in range(len(second)):
        with suppress(InputError):
            damaged = second[:at] + bytes([second[at] ^ 0x10]) + second[at + 1 :]
            assert len(read_table(write(tmp_path, first + damaged))) == 31


def test_workbook_keeps_small_numbers_and_leading_zeros(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["Title"], [], ["IID", "p"], ["007", 1.25e-12], [12, "NA"], [13, "oops"]]):
            sheet.write_row(at, 0, row)
    table = read_table(tmp_path / "book.xlsx")
    assert table.raw("iid").to_list() == ["007", "12", "13"]
    assert table.numbers("p", strict=False).to_list() == [1.25e-12, None, None]
    with pytest.raises(InputError, match="line 6, column p: 'oops'"):
        table.numbers("p")


@pytest.mark.parametrize("make", [pl.DataFrame, dict, pd.DataFrame, lambda data: pd.DataFrame(data).set_index("IID")])
def test_tables_in_memory(make):
    data = {"FID": ["f1", "f1", "f2"], "IID": ["007", "008", "9"], "score": [1.5, None, -2.25]}
    assert_clean(read_table(make({**data, "site": ["north", "south", "north"]})))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("south", "süd").encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "f3\t1\t2\tx\n" * 100 + "f3\t1\t2\tsüd\n").encode("latin-1"), "not UTF-8"),
        ("\n", "is empty"),
        (CLEAN + "f3\t10\n", "line 5: 2 fields"),
        (CLEAN.replace("NA", "1\t5").replace("-2.25\t", ""), "line 3: 5 fields"),
        (CLEAN.replace("south", '"south'), "line 3: a quotation mark"),
        (CLEAN.replace("NA", "about 3"), "line 3, column score: 'about 3' is not a number"),
        (CLEAN.replace("NA", "inf"), "line 3, column score: 'inf' is not finite"),
        (CLEAN.replace("1.5", "1,500").replace("-2.25", "12"), "'1,500' may have a thousands separator"),
        (CLEAN.replace("score", "scor"), "Did you mean 'scor'"),
        (CLEAN.replace("site", "score"), "2 columns named 'score'"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(tmp_path, content), ["IID", "score"]).numbers("score")


def test_text_is_never_guessed(tmp_path):
    content = "chr\tp\tpos\n" + "1\t1e-400\t1e+05\n" * 60_000 + "X\t#NA\t12.0\n"
    table = read_table(write(tmp_path, content))
    assert table.raw("chr")[-1] == "X"
    assert table.text("p").gather([0, -1]).to_list() == ["1e-400", None]
    assert table.integers("pos").gather([0, -1]).to_list() == [100_000, 12]


def test_large_aligned_file_with_a_ragged_line(tmp_path, monkeypatch):
    monkeypatch.setattr(table_rows, "PIECE_BYTES", 1 << 21)
    rows = [f"{at:>12} {f'rs{at}':>20}\t{at % 7:>9} \r\n" for at in range(100_000)]
    rows[99_000] = "1 2\n"
    table = read_table(write(tmp_path, " POS SNP N\n" + "".join(rows)), ["n", "pos"], skip_ragged=True)
    assert table.skipped_lines == [99_002]
    assert (table.integers("pos") + 2 == table.lines).all()
    assert (table.integers("pos") % 7 == table.integers("n")).all()


def test_header_only_and_optional_header(tmp_path):
    assert len(read_table(write(tmp_path, ROWS[0]))) == 0
    assert open_table(write(tmp_path, CLEAN), header=None, expected=["iid"]).has_header
    table = read_table(write(tmp_path, "\ufeff" + "\n".join(ROWS[1:])), header=None, expected=["iid"])
    assert not table.has_header
    assert table.raw("1").to_list() == ["f1", "f1", "f2"]


def test_lists(tmp_path):
    assert read_list(write(tmp_path, '\ufeffrs1 rs2,\r\n\n"rs3;rs4"\nrs1')).to_list() == ["rs1", "rs2", "rs3;rs4"]
    assert read_list(write(tmp_path, "rs1,rs2\n", "list.csv")).to_list() == ["rs1", "rs2"]
    assert read_list(write(tmp_path, "")).to_list() == []
    assert read_list(["a", "b", "a"]).to_list() == ["a", "b"]


CELL = st.text('ab1.,;" é#', max_size=5).map(str.strip)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6), st.sampled_from("\t,;"))
def test_what_polars_writes_comes_back(tmp_path_factory, cells, separator):
    rows = [(f"p{at}", first or None, second or None) for at, (first, second) in enumerate(cells)]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(["iid", "a", "b"], pl.String), orient="row")
    path = write(tmp_path_factory.getbasetemp(), frame.write_csv(separator=separator))
    assert read_table(path, expected=["iid"]).frame.rows() == rows
