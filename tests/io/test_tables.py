import datetime
import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptfit import read_table
from adaptfit.core.names import match_names

T, Y = [0, 0.5, 1, 1.5], [20.5, -21.25, 1310.5, 0.125]
ROWS = "0,20.5\n0.5,-21.25\n1,1310.5\n1.5,0.125\n"
GERMAN = ROWS.replace(",", ";").replace(".", ",")
ALIGNED = ROWS.replace(",", "    ")


@pytest.fixture
def read(tmp_path):
    def read(text, coding="utf-8", **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(coding))
        return read_table(path, **layout)

    return read


def each_row(template, rows=ROWS):
    return "".join(template.format(*row.split(",")) + "\n" for row in rows.splitlines())


SAME_TABLE = {
    "plain": "t,y\n" + ROWS,
    "windows line ends": ("t,y\n" + ROWS).replace("\n", "\r\n"),
    "doubled line ends": ("t,y\n" + ROWS).replace("\n", "\r\r\n"),
    "units and case": "T (s),Y [mV]\n" + ROWS,
    "units row": "t,y\ns,mV\n" + ROWS,
    "units row in brackets": "t,y\n[ticks],[furlongs]\n" + ROWS,
    "units row in a comment": "t,y\n# s,mV\n" + ROWS,
    "units row of dashes": "t,y\n-,-\n" + ROWS,
    "settings after the units": "t,y,Start,Increment\ns,Volt,0,5e-1\n" + ROWS,
    "group row": "Clock,Probe\nt,y\n" + ROWS,
    "titles": "Run 7, by night\nGain,5\nDate:,2024-01-05\n\nt,y\n" + ROWS,
    "long preamble": "".join(f"Setting {n},{n}\n" for n in range(20)) + "t,y\n" + ROWS,
    "comments": "# made 2024\nt,y\n# starts\n" + ROWS.replace("1,13", "#0.7,5\n\n,\n1,13"),
    "commented header": "# by savetxt\n# t y\n" + ALIGNED,
    "footer": "t,y\n" + ROWS + "\nEnd of data\n\x1a",
    "semicolons and commas": "t;y\n" + GERMAN,
    "sep line": "sep=;\nt;y\n" + GERMAN,
    "thousands points": "t;y\n" + GERMAN.replace("1310", "1.310"),
    "thousands spaces": "t;y\n" + GERMAN.replace("1310", "1\u202f310"),
    "thousands commas": "t,y\n" + ROWS.replace("1310.5", '"1,310.5"'),
    "quoted decimal commas": 't,y\n"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "aligned decimal commas": "t y\n" + GERMAN.replace(";", " "),
    "tabs and commas": "t\ty\n" + GERMAN.replace(";", "\t"),
    "comma and tab": "t,\ty\n" + ROWS.replace(",", ",\t"),
    "trailing separators": "t,y,\n" + each_row("{},{},"),
    "trailing separators in data only": "t,y\n" + each_row("{},{},"),
    "quoted": '"t","y"\n' + each_row('"{}","{}"'),
    "line breaks in cells": '"t\n(s)",y,note\n' + each_row('{},{},"two\nlines"'),
    "ditto marks": "t,y,note\n" + each_row('{},{},"'),
    "fortran": "t y\n0.0D0 0.205D+02\n5.0d-1 -0.2125+002\n1 1.3105D3\n1.5 1.25D-01\n",
    "units in cells": "t,y\n" + each_row("{} s,{}mV"),
    "typographic minus": "t,y\n" + ROWS.replace("-", "−"),
    "text columns": "who,t,y,note\n" + each_row('Ann Lee,{},{},"a, b; c"'),
    "labels like comments": "id,t,y\nA,0,20.5\n#2,0.5,-21.25\nB,1,1310.5\nC,1.5,0.125\n",
    "pandas index": ",t,y\n" + each_row("7,{},{}"),
    "R row names": '"t" "y"\n' + each_row('"a" {} {}'),
    "aligned with units": "t (s)   y (mV)\n-----   ------\n" + ALIGNED,
    "aligned with phrases": "t   y   home town\n0   20.5   New York\n0.5  -21.25  Rome\n"
    "1  1310.5  Oslo\n1.5  0.125  Rio de Janeiro\n",
    "aligned with remarks": "t y\n" + ALIGNED.replace("20.5", "20.5  # run 1"),
    "aligned with dates": "when t y\n" + each_row("2024-01-05 10:00:00 {} {}"),
    "aligned by tabs": "t\t\ty\n0\t\t20.5\n0.500000\t-21.25\n1\t\t1310.5\n1.5\t\t0.125\n",
    "single quotes": "'t','y'\n" + ROWS,
    "markdown": "| t | y |\n|---|---|\n" + each_row("| {} | {} |"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_one_table_as_people_save_it(read, text):
    table = read(text)
    assert (table["t"].tolist(), table["y"].tolist()) == (T, Y)


@pytest.mark.parametrize("coding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Größe (µm)", "T (°C)", "é", "prix (€)"])
def test_encodings(read, coding, name):
    assert read(f"t;{name}\n" + GERMAN, coding).names == ["t", name]


def test_other_encodings_are_given_by_name(read):
    assert read("čas;y\n" + GERMAN, "cp1250", encoding="cp1250").names == ["čas", "y"]


@pytest.mark.parametrize(
    "text",
    [ROWS, GERMAN, ALIGNED, "My data\n\n" + ROWS, "# gain 5\n" + ALIGNED, "Gain:,5\n" + ROWS],
)
def test_without_a_header_no_row_is_lost(read, text):
    table = read(text)
    assert not table.has_header
    assert [column.tolist() for column in table.values()] == [T, Y]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1,2\n2,4\n3,6\n", [[1, 2, 3], [2, 4, 6]]),
        ("a,b\n1,200\n2,400\n", [[1, 2], [200, 400]]),
        ("Wert\n1,2\n2,4\n3,6\n", [[1.2, 2.4, 3.6]]),
        ("1,25\n2,05\n", [[1.25, 2.05]]),
        ("a;b\n1.234;0,5\n2.000;1,5\n", [[1234, 2000], [0.5, 1.5]]),
        ('a,b\n"1,234",0.5\n"2,000",1.5\n', [[1234, 2000], [0.5, 1.5]]),
        ("a,b\n1.234,2.345\n3.456,4.567\n", [[1.234, 3.456], [2.345, 4.567]]),
        ("a,b\n1,12.5%\n2,50%\n", [[1, 2], [0.125, 0.5]]),
        ("a,b\n1,(1+2j)\n2,3-4i\n", [[1, 2], [1 + 2j, 3 - 4j]]),
        ("a,b\n1,\n2,NaN\n3,#DIV/0!\n4,5\n5", [[1, 2, 3, 4, 5], [np.nan] * 3 + [5, np.nan]]),
        ("NaN,NaN\n1,2\n3,4\n", [[np.nan, 1, 3], [np.nan, 2, 4]]),
        ("time,400,410\n1,2,3\n4,5,6\n", [[1, 4], [2, 5], [3, 6]]),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n", [[0, 1], [0.5, 2.5], [1.5, 3.5]]),
        ("2024\nt,y\n1,2\n2,3\n", [[1, 2], [2, 3]]),
        ("t,y\n1,1 000\n2,2 000\n", [[1, 2], [1000, 2000]]),
        ("x,y\n5,6", [[5], [6]]),
    ],
)
def test_values(read, text, columns):
    np.testing.assert_array_equal(list(read(text).values()), columns)


def labelled(labels, separator=","):
    rows = (f"{label}{separator}{n}{separator}0.5\n" for n, label in enumerate(labels.split("|")))
    return separator.join("gxy") + "\n" + "".join(rows)


@pytest.mark.parametrize(
    "labels", ["min|min|max|max", "a|b|STD|STD", "mean|sd|mean|sd", "A:|B:|C:|D:"]
)
def test_labels_that_name_groups_are_data(read, labels):
    assert read(labelled(labels))["x"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("labels", ["Ann|Bob|Eve|Max", "min|low|high|max", "a|b|c|Median"])
def test_a_last_row_that_may_be_a_statistic_is_asked_about(read, labels):
    with pytest.raises(ValueError, match=r"line 5: .* --last 5 if it is data, or --last 4"):
        read(labelled(labels))
    assert [read(labelled(labels), last=last).samples for last in (4, 5)] == [3, 4]


@pytest.mark.parametrize("text", [labelled("a|b|c|Mean|SD|Max"), "x,y\n0,5\n1,5\n2,5\nTotal,15\n"])
def test_totals_are_left_out_and_said_to_be(read, text):
    with pytest.warns(UserWarning, match="from line 5 on are left out"):
        assert read(text)["x"].tolist() == [0, 1, 2]


def test_a_last_label_with_a_space_does_not_lose_its_row(read):
    with pytest.raises(ValueError, match="line 5"):
        read(labelled("a|b|c|run d", " "))["x"]


def test_settings_to_the_left_of_the_data(read):
    table = read("Record Length,2500,,-1,0.2,\nSource,CH1,,0,0.3,\n" + ",,,1,0.4,\n" * 3)
    assert table["col5"].tolist() == [0.2, 0.3, 0.4, 0.4, 0.4]


def test_a_late_fraction_or_separator_is_not_missed(read):
    assert read("a,b\n" + "1,2\n" * 60_000 + "0.4,2\n")["a"][-1] == 0.4
    assert read("a;b\n" + "1,5;2\n" * 60_000 + "1.234;2\n")["a"][-1] == 1234
    with pytest.raises(ValueError, match="line 60002: has 3 cells"):
        read("a,b\n" + "1,2\n" * 60_000 + "1,234,5\n")


@pytest.mark.parametrize(
    ("text", "message", "option", "first_column"),
    [
        ("0,oops\n" + ROWS, "line 1: .* --header 1 .* --header 0", {"header": 0}, [0, *T]),
        ("Gain,5\n" + ROWS, "line 1: .*--skip 1", {"skip": 1}, T),
        ("0.1x,2y\n" + ROWS, "line 1: .*--header 1", {"header": 1}, T),
        ("ERR,ERR\n" + ROWS, "line 1: .*--skip 1", {"skip": 1}, T),
        ("1.000-2.000\n" + ALIGNED, "line 1: .*--skip 1", {"skip": 1}, T),
        (",400,410,420\n7,5,3,4\n8,1,1,2\n", "line 1: .*--header 1", {"header": 1}, [7, 8]),
        ("t,y\n" + ROWS + "t,y\n7,1\n", "line 6: .*--last 5", {"last": 5}, T),
        ("4\n" + ALIGNED, "line 1: .*--skip 1", {"skip": 1}, T),
        ("0,1,2\n.5,.6,.7\n.8,.9,.1\n", "line 1: .*--header 1", {"header": 1}, [0.5, 0.8]),
        ("9,9\nt,y\n" + ROWS, "line 2: .*--header 2", {"header": 2}, T),
        ("a;b\n1.234;5\n2.000;6\n", "line 2: .*--decimal", {"decimal": ","}, [1234, 2000]),
        ("a\tb\n987\t5\n1.250\t6\n", "line 3: .*--decimal", {"decimal": ","}, [987, 1250]),
        ("a\tb\n1,234\t5\n2,000\t6\n", "line 2: .*--decimal", {"decimal": ","}, [1.234, 2]),
        ("a,b\n01/02/2024,1\n02/02/2024,2\n", "line 2: .*--dates", {"dates": "dmy"}, [0, 86400]),
        ("a,b\n24-01-30,1\n24-01-31,2\n", "line 2: .*ymd", {"dates": "ymd"}, [0, 86400]),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1: has 2 names for 4", {"header": 0}, [1, 3]),
    ],
)
def test_doubt_names_the_line_and_an_option_that_settles_it(
    read, text, message, option, first_column
):
    with pytest.raises(ValueError, match=message):
        list(read(text).values())
    assert read(text, **option).numbers(0).tolist() == first_column


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("t,y\n", "no rows of numbers"),
        ("t,y\n0,oops\n" + ROWS, "line 2: 'oops' in column 'y' is not a number"),
        ("t,y\noops,oops\n" + ROWS, "line 2"),
        ("t,y\n" + ROWS + "2,1_000\n", "line 6: '1_000'"),
        ("t,y\n" + ROWS + "2,1.5e\n", "line 6: '1.5e'"),
        ("t,y\n" + ROWS + "2,10²\n", "line 6"),
        ("t,y\n" + ROWS + "2,1,234.5\n", "line 6: has 3 cells"),
        ("t y z\n1 2 3\n4 5\n6 7 8\n9 9 9\n", "line 3: has 2 cells"),
        ("t,y\n1,5 mV\n2,6 V\n", "line 3: '6 V' .* another unit"),
        ("t;y\n1;1.5\n2;2,5\n", "line 2: .*--decimal"),
        ("t,y\n1,2\n\n3,\n", "line 4: column 'y' has no value"),
        (",".join("1" * 20_000), "limit is 16,384"),
        ("1,2\0\0\0", "not text"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_refused(read, text, message):
    def read_all():
        table = read(text)
        table.source(range(len(table)))

    with pytest.raises(ValueError, match=message):
        read_all()


@pytest.mark.parametrize(
    ("stamps", "seconds"),
    [
        (["2024-02-28", "2024-03-01"], [0, 2 * 86400]),
        (["2024-01-05T23:59:59.750", "2024-01-06T00:00:00.250"], [0, 0.5]),
        (["2024-03-31 01:59:00+01:00", "2024-03-31 03:00:00+02:00"], [0, 60]),
        (["01.02.2024 10:00", "02.02.2024 10:01"], [0, 86460]),
        (["1/12/2024 11:30 AM", "1/13/2024 12:30 PM"], [0, 90000]),
        (["01/02/2024 10:00:00", "01/02/2024 10:00:05"], [0, 5]),
        (["31-Jan-2024", "1-Feb-2024"], [0, 86400]),
        (["23:59:58", "00:00:01"], [0, 3]),
        (["59:59.5", "00:00.0"], [3599.5, 3600]),
        (["30/01/24", "31/01/24"], [0, 86400]),
        (["0:05:00", "26:00:00"], [300, 93600]),
        (["01:02,5", "01:03,0"], [62.5, 63]),
    ],
)
def test_dates_and_times_become_seconds(read, stamps, seconds):
    assert read("when;y\n" + "".join(f"{s};1\n" for s in stamps))["when"].tolist() == seconds


@pytest.mark.parametrize(
    ("name", "times", "rate"),
    [
        ("time (s)", np.round(np.arange(3601) / 360, 3), 360),
        ("Time [ms]", np.arange(100) * 2, 500),
        ("time_ms", np.delete(np.arange(500) * 4, [70, 71]), 250),
        ("t", np.arange(100) ** 1.5, None),
        ("index", np.arange(100), None),
    ],
)
def test_rate_and_signal_columns(read, name, times, rate):
    table = read(f"{name},who,y\n" + "".join(f"{t},me,{np.sin(t)}\n" for t in times))
    assert table.rate == pytest.approx(rate)
    assert table.signal_columns() == [2]


def test_a_time_of_day_counts_the_date_beside_it(read):
    table = read("Date,Time,y\n2024-01-01,10:00,1\n2024-01-03,09:00,3\n")
    assert table["time"].tolist() == [0, 47 * 3600]


def test_finding_columns(read):
    table = read("t (s),T (K),Lead I,v,v,1\n0,1,2,3,4,5\n6,7,8,9,1,2\n", header=1)
    assert table.select(["t", "T", "lead_i", 4, "1", "2-3", "t,5"]) == [0, 1, 2, 3, 5, 1, 2, 0, 4]
    with pytest.raises(ValueError, match="could mean"):
        table.find("v")
    with pytest.raises(ValueError, match=r"no column 'z'; .* has 1 't \(s\)'"):
        table.find("z")
    assert "z" not in table
    assert read(ROWS, names="a,b")["b"].tolist() == Y


def test_a_column_binds_to_one_name():
    assert match_names(["t", "T", "a"], ["T (K)"]) == {"T": "T (K)"}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbooks(tmp_path):
    start = datetime.datetime(2024, 1, 5)
    rows = [
        [None, start + datetime.timedelta(seconds=t), y, "a\tb", 1.234]
        for t, y in zip(T, Y, strict=True)
    ]
    rows = [["Title"], [], [None, "when", "y", "note", "k"], *rows]
    path = workbook(tmp_path / "one.xlsx", Cover=[["Version", 2]], Data=rows, Empty=[])
    table = read_table(path)
    assert [table[name].tolist() for name in ("when", "y", "k")] == [T, Y, [1.234] * 4]
    assert (table.find(1), table.place(0), table.labels(2)[0]) == (0, "row 4", "a\tb")

    path = workbook(tmp_path / "two.xlsx", A=rows, B=rows[:-1])
    with pytest.raises(ValueError, match="--sheet 'A' or 'B'"):
        read_table(path)
    assert read_table(path, sheet="b").samples == read_table(path, sheet=2).samples == 3
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="damaged"):
        read_table(path)


def test_npy(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.column_stack([T, Y]))
    assert read_table(path)["col2"].tolist() == Y
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ValueError, match="truncated"):
        read_table(path)
    np.save(path, np.rec.fromarrays([T, Y], names="t,y"))
    assert read_table(path)["y"].tolist() == Y
    np.save(path, np.array([{}]))
    with pytest.raises(ValueError, match="not a plain"):
        read_table(path)


def test_real_records(data):
    for path in (data / "records").glob("*.dat"):
        np.testing.assert_array_equal(
            np.transpose(list(read_table(path).values())), np.loadtxt(path)
        )
    for path in (data / "nist").glob("*.dat"):
        table = read_table(path)
        assert table.names in (["y", "x"], ["y", "x1", "x2"])
        np.testing.assert_array_equal(
            np.transpose(list(table.values())), np.loadtxt(path, skiprows=60)
        )
    foetal = read_table(data / "records" / "foetal_ecg.dat")
    assert (foetal.rate, foetal.signal_columns()) == (250, list(range(1, 9)))


NUMBERS = st.floats(-1e6, 1e6) | st.integers(-5000, 5000) | st.floats(allow_nan=False)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    rows=st.integers(2, 4).flatmap(
        lambda width: st.lists(st.lists(NUMBERS, min_size=width, max_size=width), min_size=3)
    ),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    form=st.sampled_from(["{}", "{:.3f}", "{:.6e}", '"{}"']),
    top=st.sampled_from(["", "# a note\n", "Run of May\n\n"]),
    header=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_table_is_read_right_or_refused(tmp_path_factory, rows, style, form, top, header, end):
    separator, mark = style
    cells = [[form.format(value if abs(value) < 1e30 else 0) for value in row] for row in rows]
    lines = [separator.join(cell.replace(".", mark) for cell in row) for row in cells]
    names = separator.join("abcd"[: len(rows[0])])
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes((top + end.join([names] * header + lines)).encode())
    truth = [[float(cell.strip('"')) for cell in row] for row in cells]
    try:
        table = np.transpose(list(read_table(path).values()))
    except ValueError as error:
        assert re.search(r"line \d+: .*--", str(error))  # noqa: PT017
        layout = {"decimal": mark, "separator": separator, "header": header * (1 + top.count("\n"))}
        table = np.transpose(list(read_table(path, **layout).values()))
    np.testing.assert_array_equal(table, truth)


PIECES = ["1", "0.5", "2,5", "-", "e", "x", '"', "#", "10:00", "1/2/2024", "sep=", *",;\t |\n\n\n"]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from([None, None, 0, 1, 3]))
def test_any_text_gives_a_table_or_a_value_error(tmp_path_factory, pieces, header):
    path = tmp_path_factory.getbasetemp() / "noise.txt"
    path.write_text("".join(pieces))
    try:
        table = read_table(path, header=header)
        lengths = {len(column) for column in table.values()}
    except ValueError as error:
        assert str(error).startswith(str(path))  # noqa: PT017
    else:
        assert lengths == {table.samples}


@pytest.mark.parametrize("stamp", ["5", "today", "1704448800", "2024-02-30"])
def test_a_stray_value_among_dates_is_refused(read, stamp):
    with pytest.raises(ValueError, match="line 4"):
        read(f"when,y\n2024-01-05,1\n2024-01-06,2\n{stamp},3\n")["when"]
