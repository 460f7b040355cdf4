import csv
import io
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.parsing.tables import SEPARATORS, choose_table, possible_tables, read_table
from ovpipe.pipeline.datasets.parsing.text import MAX_FILE_BYTES


def starts(path):
    return [(row.text("video"), row.seconds("start")) for row in read_table(path, required=("video",))]


@pytest.mark.parametrize(
    "text",
    [
        "video,start\na,1.5\nb,62.125\n",
        "\ufeffVideo,START\r\na,1.5\r\nb,62.125",
        "video,start\ra,1.5\rb,62.125\r",
        "sep=;\nvideo;start\na;1,5\nb;62,125\n",
        'video,start\na,"1,5"\nb,"62,125"\n',
        "Start Time (s)\tFile name\n1.5\ta\n62.125\tb\n",
        "Video,\n,\nvideo-id,t-start\n\na,1.5\n,\n# checked\nb,62.125\n",
        ',video , start,,\n0, "a", 1.5,,\n1, b , 62.125\n',
        "video,start\n# day one,\na,1.5\n# checked, twice, by hand\nb,62.125\n",
        "video,start\na,1.5\nvideo,start\nb,62.125\n",
        "```\nvideo,start\na,1.5\nb,62.125\nTotal,63.625\n```\n",
        "video|startTime\na|0:01.5\nb|00:01:02.125\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(make, text):
    assert starts(make("table.csv", text)) == [("a", 1.5), ("b", 62.125)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('video,start\na,"1,234"', "line 2: start '1,234' may be thousands"),
        ("video;start\na;2,5\nb;1.234", "line 3: start '1.234' may be thousands"),
        ("video,start\na,1,5", "line 2: more cells than columns"),
        ('title\nvideo,start\n"a\nb",1\nc,soon', "line 5: start is 'soon'"),
        ("video,start\na,inf", "line 2: start is 'inf'"),
        ('video,start\n"a,1\nb,2', "line 2: .* Check the quotes"),
        ("video,start,Start\na,1,2", "two columns named start"),
        ("a,1", "has the columns 'a', '1', and none for video"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(make, text, message):
    with pytest.raises(InputError, match=message):
        starts(make("table.csv", text))


@pytest.mark.parametrize(
    "cell", ["1234.5", "1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "1.2345e3", "20:34.5"]
)
def test_numbers_that_can_mean_only_one_thing(make, cell):
    assert starts(make("table.csv", f"video;start\na;{cell}")) == [("a", 1234.5)]


def test_unreadable_files(make):
    path = make("table.csv")
    path.write_text("video,start\ncafé,1", encoding="cp1252")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        starts(path)
    os.truncate(path, MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        starts(path)
    with pytest.raises(InputError, match="Cannot read"):
        starts(Path("absent.csv"))


cells = st.text('ab é,;|\t"\n', min_size=1).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(cells, st.floats(0, 1e6))), st.sampled_from(SEPARATORS))
def test_whatever_the_csv_module_writes_is_read_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([("label", "score"), *rows])
    table = choose_table(possible_tables(text.getvalue(), Path("table.csv")), ("label", "score"))
    assert [(row.text("label"), row.number("score")) for row in table] == rows


def test_a_full_row_that_starts_with_a_hash_is_no_comment(make):
    assert starts(make("table.csv", "video,start\n#1,1\n# 2,2")) == [("#1", 1), ("# 2", 2)]
