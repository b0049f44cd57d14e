import csv

import numpy as np
import openpyxl
import pytest

from adaptfit import read_table
from adaptfit.io.tables import write_table
from tests.io.test_tables import SAME_TABLE, T, workbook

NEW = np.array([0.1, -2.5, 1e-20, 4000.125])


def rewritten(source, target, column="y"):
    table = read_table(source)
    with table.rewrite(target, [table.find(column)]) as sink:
        sink.write(NEW[:1, None])
        sink.write(NEW[1:, None])
    return target


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".xlsx"])
@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_copy_reads_back_with_its_other_columns(tmp_path, text, suffix):
    source = tmp_path / "in.txt"
    source.write_bytes(text.encode())
    copy = read_table(rewritten(source, tmp_path / f"out{suffix}"))
    assert (copy["t"].tolist(), copy["y"].tolist()) == (T, NEW.tolist())
    assert copy.names == read_table(source).names


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_added_columns_read_back(tmp_path, text):
    source = tmp_path / "in.txt"
    source.write_bytes(text.encode())
    with read_table(source).write_like(tmp_path / "out.txt", ["new"]) as sink:
        sink.write(NEW[:, None])
    copy = read_table(tmp_path / "out.txt")
    assert (copy["t"].tolist(), copy["new"].tolist()) == (T, NEW.tolist())


@pytest.mark.parametrize("coding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_copy_differs_in_the_new_cells_only(tmp_path, coding):
    form = (
        "Messung für März\r\nt;y;Ort\r\ns;µV;\r\n0,00;{};007\r\n# Pause\r\n"
        '0,50;{};"a;b"\r\n1,00;{};\r\n1,50;{};x\r\n'
    )
    (tmp_path / "in.csv").write_bytes(form.format(1, 2, 3, 4).encode(coding))
    written = rewritten(tmp_path / "in.csv", tmp_path / "out.csv").read_bytes()
    assert written == form.format("0,1", "-2,5", "1e-20", "4000,125").encode(coding)


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+A1", "-cmd|x"]
    source = tmp_path / "in.csv"
    source.write_text("y,=2+3\n" + "".join(f"-1,{text}\n" for text in texts))
    write_table(tmp_path / "new.csv", {"y": NEW, "=2+3": texts})
    for path in (rewritten(source, tmp_path / "out.csv"), tmp_path / "new.csv"):
        rows = list(csv.reader(path.read_text().splitlines()))
        assert [row[1] for row in rows] == ["'" + text for text in ["=2+3", *texts]]
        assert (rows[2][0], read_table(path).names) == ("-2.5", ["y", "=2+3"])
    first = rewritten(source, tmp_path / "out.xlsx")
    for path in (first, rewritten(first, tmp_path / "again.xlsx")):
        cells = openpyxl.load_workbook(path).active["B"]
        assert [(c.value, c.data_type) for c in cells] == [(t, "s") for t in ["=2+3", *texts]]


def test_a_workbook_keeps_its_other_sheets(tmp_path):
    rows = [["Title"], ["t", "y"], *([t, 1] for t in T)]
    source = workbook(tmp_path / "in.xlsx", Notes=[["by Ann"]], Data=rows)
    book = openpyxl.load_workbook(rewritten(source, tmp_path / "out.xlsx"))
    assert book["Notes"]["A1"].value == "by Ann"
    assert list(book["Data"].values) == [("Title", None), ("t", "y"), *zip(T, NEW, strict=True)]


def test_a_workbook_that_loses_formulas_says_so(tmp_path):
    for formula, notes in ((2, 0), ("=1+1", 1)):
        table = read_table(
            workbook(tmp_path / "in.xlsx", A=[["y"], *zip(T)], B=[[formula]]), sheet=1
        )
        with table.rewrite(tmp_path / "out.xlsx", [0]) as sink:
            sink.write(NEW[:, None])
        assert len(table.notes) == notes


def test_an_added_column_moves_remarks_aside(tmp_path):
    rows = [["t", "y"], *([t, 1] for t in T * 200)]
    rows[2].append("door opened")
    (tmp_path / "in.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    for source in (tmp_path / "in.csv", workbook(tmp_path / "in.xlsx", Data=rows)):
        with read_table(source).write_like(source.with_stem("out"), ["new"]) as sink:
            sink.write(np.full((800, 1), 7.5))
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == "0.5,1,7.5,door opened"
    third = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[2]
    assert third == (0.5, 1, 7.5, "door opened")


@pytest.mark.parametrize(("before", "after"), [("f4", "f4"), ("i2", "f8")])
def test_npy_keeps_its_type_unless_that_would_round(tmp_path, before, after):
    np.save(tmp_path / "in.npy", np.ones((4, 2), before))
    array = np.load(rewritten(tmp_path / "in.npy", tmp_path / "out.npy", 2))
    assert array.dtype == after
    np.testing.assert_array_equal(array, np.column_stack([np.ones(4), NEW]).astype(after))


def test_the_input_is_never_overwritten_and_no_partial_file_stays(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text(SAME_TABLE["plain"])
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(ValueError, match="is an input"):
        rewritten(source, tmp_path / "link.csv")
    with pytest.raises(ValueError, match="hold a table"):
        rewritten(source, tmp_path / "out.wav")
    with pytest.raises(ValueError, match="shorter"):
        write_table(source, {"a": [1, 2], "b": [3]})
    assert source.read_text() == SAME_TABLE["plain"]
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "link.csv"}
