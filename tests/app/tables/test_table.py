import gzip
from datetime import datetime

import polars as pl
import pytest

from kernelsos.app.errors import InvalidRequestError, TooLargeError
from kernelsos.app.tables import delimited
from kernelsos.app.tables.limits import Limits
from kernelsos.app.tables.numbers import ValueRange
from kernelsos.app.tables.table import Table, find_column

CLEAN = "size,city,label\n1.5,Paris,yes\n-2,Zürich,no\n1234.25,,yes\n"
ROWS = [(1.5, "Paris", "yes"), (-2.0, "Zürich", "no"), (1234.25, None, "yes")]


def read_table(path):
    table = Table(path)
    return pl.concat(table.batches({name: table.kind(name) for name in table.columns}))


@pytest.fixture
def read_content(tmp_path):
    def read_content(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("-", "−"),
        CLEAN.replace("\n", ",\n") + ",,,\n\n",
        CLEAN.replace("ü", "u\u0308"),
        "Runs of March, second try\n\n" + CLEAN,
        "Runs,,\nExported,2024,\n,,\n" + CLEAN,
        CLEAN.replace("label\n", "label\nmm,,-\n"),
        CLEAN.replace("label\n", "label\n[m/s],[-],[-]\n"),
        CLEAN.replace("label\n", "label\n-,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        ",size,city,label\n0,1.5,Paris,yes\n1,-2,Zürich,no\n2,1234.25,,yes",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_file_variants_equal_the_clean_file(read_content, content):
    frame = read_content(content)
    assert frame.columns == ["size", "city", "label"]
    assert frame.rows() == ROWS


def test_parquet(tmp_path, read_content):
    read_content(CLEAN).with_columns(pl.col("city").cast(pl.Categorical), __index_level_0__=1).write_parquet(
        tmp_path / "p"
    )
    assert read_table(tmp_path / "p").rows() == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no table"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "Add a header"),
        ("a,a\n1,2\n", "'a' twice"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6\n7,8\n", "line 3 has 3 cells"),
        ("a,b\nr1,1,2\nr2,3,4\n", "no name"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 has a stray"),
        ("a,b\n1,2\n3,4\nabout 5,6\n", "'about 5' in column 'a', line 4"),
        ('a,b\n"1,234",x\n"2,500",y\n', "decimal or a thousands comma"),
        ("a;b\n1.5;x\n2,5;y\n3.5;y\n", "'2,5' in column 'a', line 3"),
        (
            "km;age\n20.000;3\n178.119;7\n",
            "'20.000' in column 'km', line 2, may have a decimal or a thousands",
        ),
        ("km\tage\n20.000\t3\n950\t7\n", "decimal or a thousands point"),
        ("a,b\n50%,1\n30,2\n", "'30' in column 'a', line 3, has no percent sign"),
        ("a,b\n01/02/24,1\n03/04/24,2\n", "day or the month"),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "day or the month"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04", "save the table as CSV"),
    ],
)
def test_invalid_file_error_names_the_cause(read_content, content, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("a;b\n1,234;x\n2,500;y\n", [1.234, 2.5]),
        ("a;b\n1.234;0,5\n950;1,5\n", [1234, 950]),
        ("a;b\n1.234;0.5\n950;1.5\n", [1.234, 950]),
        ("a,b\n1,x\nNA,x\n#DIV/0!,x\n?,x\n", [1, None, None, None]),
        ("a,b\n2,x\n4,x\n5more,x\n5more,x\n2,x\n", ["2", "4", "5more", "5more", "2"]),
        ("a,b\n20.000,3\n178.119,7\n", [20, 178.119]),
        ("a;b\n20.000;1.234.567\n", [20_000]),
        ("a,b\n50%,x\n7.3 %,x\n0,x\n", [0.5, 0.073, 0]),
        ("a;b\n12,5%;x\n", [0.125]),
        ("a,b\n2.083333D-02,x\n-1.d0,x\n1D+3,x\n0.1234-100,x\n", [0.02083333, -1, 1000, 0.1234e-100]),
        ("a,b\n1D2,x\n3D4,x\n", ["1D2", "3D4"]),
        ("a,b\n01.01.26,1\n02.03.99,2\n", [datetime(2026, 1, 1), datetime(1999, 3, 2)]),
        ("a,b\n1/31/26 14:30,1\n", [datetime(2026, 1, 31, 14, 30)]),
        ("a,b\n5-Jan-26,1\n", [datetime(2026, 1, 5)]),
        ("a,b\n1.2.10,1\n1.3.11,2\n", ["1.2.10", "1.3.11"]),
        ("a,b\n31/01/2024,1\n03/04/2024,2\n", [datetime(2024, 1, 31), datetime(2024, 4, 3)]),
        ("a,b\n2024-01-31T10:00:00+01:00,1\n", [datetime(2024, 1, 31, 9)]),
    ],
)
def test_cell_format_is_inferred_from_the_whole_table(read_content, content, values):
    assert read_content(content)["a"].to_list() == values


def test_expected_columns_match_case_insensitively(tmp_path):
    (tmp_path / "t").write_text("Group,Group,Other\nID,Value,note\n01,2,3\n02,4,5\n03,6,x\n")
    table = Table(tmp_path / "t", expected := ["id", "value", "z"])
    assert [find_column(name, table.columns) for name in expected] == ["ID", "Value", None]
    (frame,) = table.batches({"ID": "text", "Value": table.kind("Value")})
    assert frame.to_dict(as_series=False) == {"ID": ["01", "02", "03"], "Value": [2, 4, 6]}


def test_batches_keep_quoted_line_breaks_and_line_numbers(read_content, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 30)
    rows = "a,b\n" + "".join(f'{i},"x\ny"\n{i},z\n' for i in range(40))
    assert read_content(rows).rows() == [(i, text) for i in range(40) for text in ("x\ny", "z")]
    with pytest.raises(InvalidRequestError, match="'oops' in column 'a', line 122"):
        read_content(rows + "oops,z\n")


def test_unpacked_size_limit_is_enforced(tmp_path):
    (tmp_path / "t").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000))
    with pytest.raises(TooLargeError, match="unpacks"):
        Table(tmp_path / "t", limits=Limits(unpacked_bytes=10_000))


@pytest.mark.parametrize(
    ("content", "value_range", "expected"),
    [
        ("a,b\n50%,x\n0.2,x\n", ValueRange(0, 1), [0.5, 0.2]),
        ("a,b\n50%,x\n", ValueRange(0, 100), [50]),
        ("a,b\n0.7%,x\n", ValueRange(0.5, 0.9), [0.7]),
        ("a,b\n0.7%,x\n", ValueRange(0, 1), "a fraction or percentage points"),
        ("a,b\n0.7%,x\n", ValueRange(0, 1, is_fraction=True), [0.007]),
        ("a;b\n20.000;x\n", ValueRange(0, 50), [20]),
        ("a;b\n20.000;x\n", ValueRange(0, 2e5), "thousands point"),
        ("a\tb\n20.000\tx\n", ValueRange(0, 2e5), "thousands point"),
        ("a,b\n20.000,x\n", ValueRange(5e3, 2e5), "thousands point"),
        ("a,b\n20.000,x\n", ValueRange(0, 2e5), [20]),
        ("a;b\n20,000;x\n", ValueRange(5e3, 2e5), "thousands comma"),
    ],
)
def test_expected_range_resolves_ambiguous_numbers(tmp_path, content, value_range, expected):
    (tmp_path / "t").write_text(content)
    table = Table(tmp_path / "t", ranges={"a": value_range})
    if isinstance(expected, str):
        with pytest.raises(InvalidRequestError, match=expected):
            table.head("a", "number")
    else:
        assert table.head("a", "number").to_list() == expected
