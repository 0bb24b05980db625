import asyncio
import csv
import io
import itertools
import json
from datetime import UTC, datetime
from math import nan

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from stageflow import Limits, StageContractError
from stageflow.testing import run_stage

seeded = settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=8,
)
ROWS = [
    {"name": "Lee, Ann", "zip": "01234", "note": 'a "b"\nc'},
    {"name": "Ода", "zip": "1,5", "note": ""},
]


def outputs(name, /, **arguments):
    limits = Limits(gauges={"frame_bytes": 10**7})
    return asyncio.run(run_stage(f"{name}Stage", arguments, limits=limits)).outputs


def saved(**dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([ROWS[0], *(row.values() for row in ROWS)])
    return file.getvalue()


@seeded
@given(JSON, st.sampled_from([0, 2]))
def test_json_is_written_as_python_writes_it_and_read_back(value, indent):
    style = {"indent": indent} if indent else {"separators": (",", ":")}
    text = outputs("WriteJson", value=value, indent=indent)["text"]
    assert text == json.dumps(value, ensure_ascii=False, **style)
    assert outputs("ParseJson", text=f"\ufeff{text}\r\n") == {"value": value}


def test_json_in_a_markdown_fence_is_read():
    assert outputs("ParseJson", text='```json\n{"a": "```"}\n```') == {"value": {"a": "```"}}


def test_a_long_list_is_read_whole():
    value = {"rows": [{"n": [n]} for n in range(1000)]}
    assert outputs("ParseJson", text=json.dumps(value)) == {"value": value}


def test_what_json_lacks_is_written_as_clients_see_it():
    value = {2: nan, True: b"a", "at": datetime(2020, 1, 2, tzinfo=UTC)}
    text = outputs("WriteJson", value=value)["text"]
    assert text == '{"2":null,"true":"YQ==","at":"2020-01-02T00:00:00+00:00"}'


@pytest.mark.parametrize(
    "text",
    [
        saved(),
        saved(lineterminator="\n").rstrip(),
        saved().replace("\r\n", "\r"),
        saved().replace("\n", "\r\n"),
        "\ufeff" + saved(quoting=csv.QUOTE_ALL),
        *(saved(delimiter=delimiter) for delimiter in ";\t|"),
        f"```csv\n{saved()}```\n",
        "sep=;\r\n" + saved(delimiter=";"),
        "Customers\r\n\r\n" + saved(),
        "Customers;;\r\nAs of May, 2020;;\r\n;;\r\n" + saved(delimiter=";"),
        "\r\n" + saved().replace("\r\n", "\r\n,,\r\n \r\n"),
        saved().replace("\r\n", ",,\r\n"),
        saved().replace(",\r\n", "\r\n"),
        saved().replace("name,zip,", " name , zip, ").replace(",01234,", ", 01234 , "),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rows(text):
    table = outputs("ParseCsv", text=text)
    assert (table["rows"], table["columns"]) == (ROWS, ["name", "zip", "note"])
    assert ("Customers" in table["titles"]) == ("Customers" in text)


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ({"text": ""}, []),
        ({"text": "a,b"}, []),
        ({"text": "a\n1\n2"}, [{"a": "1"}, {"a": "2"}]),
        ({"text": ",a\n0,x"}, [{"column_1": "0", "a": "x"}]),
        ({"text": "a;b\n1,5;2,5\n3,5;4,5"}, [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4,5"}]),
        ({"text": "a\n1,5", "delimiter": ";"}, [{"a": "1,5"}]),
        ({"text": "1,2", "columns": ["a", "b"]}, [{"a": "1", "b": "2"}]),
        ({"text": "Sales\nwho,2020\nAnn,1", "skip": 1}, [{"who": "Ann", "2020": "1"}]),
        ({"text": 'a,b\n" x ",y ', "trim": False}, [{"a": " x ", "b": "y "}]),
    ],
)
def test_other_tables(arguments, rows):
    assert outputs("ParseCsv", **arguments)["rows"] == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ParseJson", '{"a": 1,}', "not JSON: line 1, column"),
        ("ParseJson", '{"a": 1, "a": 2}', "'a' is repeated"),
        ("ParseJson", "[NaN]", "NaN is not a JSON value"),
        ("ParseJson", "[" * 201 + "]" * 201, "more than 200 levels"),
        ("ParseJson", "[" * 100_000, "more than 200 levels"),
        ("ParseJson", "[" + "0," * 500_000 + "0]", "more than 500,000 commas"),
        ("ParseCsv", "a,b\n1,2\n1,2,3", "line 3 has 3 cells for 2 columns"),
        ("ParseCsv", 'a,b\n1,"2\n3,4', "line 2: a quote is opened and never closed"),
        ("ParseCsv", 'a,b\n1,"2"3"', "line 2: .*written twice"),
        ("ParseCsv", "a,a\n1,2", "2 columns are named 'a'"),
        ("ParseCsv", "a,b;c\n1,2;3", "pass 'delimiter'"),
        ("ParseCsv", "price\n1,5\n2,5", "line 1 or line 2 could be the header"),
        ("ParseCsv", "name\nLee, Ann\nDay, Bo", "line 1 or line 2 could be the header"),
        ("ParseCsv", "name\nAnn\nLee,Bo\nCy", "line 1 or line 3 could be the header"),
        ("ParseCsv", "a\x00,\x00b\x00", "UTF-16"),
        ("ParseCsv", "a\n" + "x" * 200_000, "line 2: a cell has more than"),
        ("ParseCsv", "," * 2_000_001, "at most 250,000 rows and 1,000,000 cells"),
    ],
    ids=lambda each: each[:20],
)
def test_a_text_that_cannot_be_read_for_sure_is_refused_with_the_cause(name, text, message):
    with pytest.raises(StageContractError, match=f"{name}Stage: .*{message}"):
        outputs(name, text=text)


def test_rows_are_written_under_all_of_their_keys_or_under_the_columns():
    rows = [{"a": 1, "b": None}, {"c": [1, "x"], "a": True}, {"b": -2.5}]
    assert (
        outputs("WriteCsv", rows=rows)["text"] == 'a,b,c\r\n1,,\r\ntrue,,"[1,""x""]"\r\n,-2.5,\r\n'
    )
    assert outputs("WriteCsv", rows=rows[:1], columns=["z", "a"])["text"] == "z,a\r\n,1\r\n"
    assert outputs("WriteCsv", rows=[[1, "a,b"]], delimiter=";")["text"] == '1;"a,b"\r\n'
    assert outputs("WriteCsv", rows=[{"a": None}, {"a": 1}])["text"] == 'a\r\n""\r\n1\r\n'


@pytest.mark.parametrize(
    "formula", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t1", "\n1", " =1", "＝1", "'=1"]
)
def test_text_stays_text_in_a_spreadsheet(formula):
    text = outputs("WriteCsv", rows=[{formula: formula, "n": "-5"}])["text"]
    marked = f"'{formula}"
    assert list(csv.reader(io.StringIO(text))) == [[marked, "n"], [marked, "-5"]]


@pytest.mark.parametrize("space", "\t\n")
def test_so_does_a_formula_behind_a_tab_or_a_line_break(space):
    assert outputs("WriteCsv", rows=[[f"{space}=1"]])["text"] == f"\"'{space}'=1\"\r\n"


@seeded
@given(st.lists(st.text("a,;|\"'=@\n\t ", max_size=6), min_size=2, max_size=2))
@example(["a", "b;=1+1"])
@example(["a", "x" * 9_999 + "; =1"])
def test_no_delimiter_finds_a_formula_inside_a_cell(cells):
    for ours, theirs in itertools.product(",;", ",;|\t"):
        text = outputs("WriteCsv", rows=[cells], delimiter=ours)["text"]
        found = itertools.chain(*csv.reader(io.StringIO(text), delimiter=theirs))
        assert not [cell for cell in found if cell.lstrip().startswith(("=", "@"))]


def test_json_in_a_cell_keeps_its_negative_numbers():
    text = outputs("WriteCsv", rows=[[[1, -2.5, -1e-5, -3]]])["text"]
    assert text == '"[1,-2.5,-1e-05,-3]"\r\n'


@pytest.mark.parametrize("before", ["b", "b" * 9_997])
@pytest.mark.parametrize("formula", ["-1,5*A1", "-1\t&A1"])
def test_a_formula_inside_a_cell_cannot_pass_for_a_negative_number(before, formula):
    rows = [{"x": "a", "y": f"{before};{formula}"}]
    text = outputs("WriteCsv", rows=rows)["text"]
    assert f";'{formula}" in text
    assert outputs("ParseCsv", text=text)["rows"] == rows


@seeded
@given(st.lists(st.text("aя,;\"'=-1\n\t ", max_size=5).map(str.strip), min_size=2, max_size=2))
def test_what_is_written_is_read_back(cells):
    rows = [{"id": "x", "a": cells[0], "b": cells[1]}]
    assert outputs("ParseCsv", text=outputs("WriteCsv", rows=rows)["text"])["rows"] == rows
