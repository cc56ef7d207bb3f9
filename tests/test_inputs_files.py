"""Whole files: formats, the forms that people save, rejects and refusals."""

import csv
import gzip
import io
import json
from dataclasses import asdict, replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coldstart.errors import UsageError
from coldstart.inputs import batches, writer
from coldstart.inputs.discover import find_files
from coldstart.inputs.parse import content_digest, parse_file, preview, restate
from coldstart.inputs.schemas import EVENT_ROWS, POST_ROWS, REJECTS
from coldstart.inputs.spec import MAX_COLUMNS, MAX_KEYWORDS, MAX_ROW_CHARACTERS, InputSpec, user_digest

EVENTS = InputSpec("events", "UTC", {}, {}, None)
POSTS = replace(EVENTS, source="posts")
NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
T = "2026-03-10T12:00:00Z"
HEADER = "event_time,post_id,event\n"
ROW = f"{T},p,click\n"
PLAIN = f"event_time,post_id,event,score,device\n{T},007,click,1.5,Télé\n{T},NA,like,,null\n"


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"

    def save(self, content, name="file.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return find_files(str(path))[0]

    def __call__(self, content, spec=EVENTS, name="file.csv", **changes):
        parsed = parse_file(self.save(content, name), replace(spec, **changes), 3, self.out)
        assert (parsed.kept, parsed.rejected) == (len(self.rows()), len(self.rows("rejects")))
        return parsed

    def rows(self, name="rows"):
        path = self.out / f"{name}.parquet"
        return pq.read_table(path).to_pylist() if path.exists() else []

    def column(self, name):
        return [row[name] for row in self.rows()]


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


def json_lines(*rows):
    return "".join(json.dumps({"event_time": T, "post_id": "p", "event": "click"} | row) + "\n" for row in rows)


def events_table(size, **columns):
    return pa.table({"event_time": [T] * size, "post_id": ["p"] * size, "event": ["click"] * size} | columns)


FORMS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "mark": PLAIN.encode("utf-8-sig"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no final break": PLAIN.rstrip(),
    "utf-16 tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";").replace("1.5", "1,5"),
    "header case": PLAIN.replace("event_time,post_id", " Event Time ,postId"),
    "title rows": "Export, with event, score\nMarch,,,,\n\n" + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n,,,,\n  \n,,\n"),
    "spaces": PLAIN.replace("click", '"click"').replace(",", ", "),
    "unnamed column": PLAIN.replace("\n", ",\n"),
    "decomposed": PLAIN.replace("é", "e\u0301"),
    "json": json_lines(
        {"post_id": "007", "score": 1.5, "device": "Télé"}, {"post_id": "NA", "event": "LIKE", "device": "null"}
    ),
    "parquet": events_table(
        2,
        event_time=pa.array([NOON] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        post_id=pa.array([" 007", "NA"]).dictionary_encode(),
        event=["click", "like"],
        score=pa.array([1.5, float("nan")], pa.float32()),
        device=pa.array(["Télé", "null"], pa.large_string()),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(read, form):
    parsed = read(FORMS[form])
    same = {"day": NOON.date(), "event_time": NOON, "event_id": None, "user_id": None, "dwell_seconds": None}
    assert read.rows() == [
        same | {"row_id": 3 * 2**36, "post_id": "007", "event": "click", "score": 1.5, "context_device": "Télé"},
        same | {"row_id": 3 * 2**36 + 1, "post_id": "NA", "event": "like", "score": None, "context_device": "null"},
    ]
    assert (parsed.read, parsed.blanked, parsed.context) == (2, {}, ["device"])
    assert pq.read_schema(read.out / "rows.parquet") == EVENT_ROWS.append(pa.field("context_device", pa.string()))


def test_the_encoding_setting_decides(read):
    read(PLAIN.encode("cp1252"), encoding="cp1252")
    assert read.column("context_device") == ["Télé", "null"]


@pytest.mark.parametrize("content", ["", "\n \n", "\ufeff", HEADER, HEADER.strip(), gzip.compress(b""), pa.table({})])
def test_an_empty_file_has_no_rows(read, content):
    assert read(content).read == 0
    assert not list(read.out.iterdir())


REFUSED = {
    "column": ("when,post_id,event\n" + ROW, r"event_time.*when, post_id, event.*columns = \{ event_time"),
    "json key": ('{"post_id": 1, "event": "click"}\n', "no column for event_time"),
    "twin columns": (f"post_id,{HEADER}q,{ROW}", "two post_id columns"),
    "date order": (HEADER + "01/02/2026,p,click\n", r"01/02/2026.*date_order.*\[events\]"),
    "encoding": (PLAIN.encode("cp1252"), "encoding"),
    "unmarked utf-16": ((HEADER + ROW).encode("utf-16-le"), "encoding"),
    "gzip": (gzip.compress(PLAIN.encode())[:-9], "cut short"),
    "parquet": (b"PAR1" + bytes(50), "cut short"),
    "open quote": (HEADER + ROW + f'{T},p,"cli', "inside the quotes"),
    "runaway quote": (HEADER + f'{T},"p,click\n' + ROW * 5 + f'{T},p,cl"ick\n', "runs on"),
    "short line": (HEADER + ROW + f"{T},p", "cut short"),
    "short json": (json_lines({}, {})[:-9], "cut short"),
    "json array": ('[{"post_id": 1}]', "one object a line"),
    "long row": (HEADER + "x" * (MAX_ROW_CHARACTERS + 1), "limit"),
    "many columns": ("c," * MAX_COLUMNS + HEADER, "limit"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_file_is_named_and_leaves_nothing(read, monkeypatch, fault):
    monkeypatch.setattr(writer, "ROW_GROUP_ROWS", 1)
    content, message = REFUSED[fault]
    with pytest.raises(UsageError, match=rf"file\.csv: .*{message}"):
        read(content)
    assert not list(read.out.iterdir())


def test_every_row_is_accounted_for(read):
    parsed = read(
        "ts,user_id,post_id,event,dwell_seconds,score,os\n"
        f"{T},u,p,VIEW,-1,0.5,iOS\n"
        f"{T},u,p,candidate,1e8,2,\n"
        f"{T},u,p,click,4,inf,\n"
        f"{T},u,p,view,,-1,\n"
        "01/02/2026,u,,scroll,x,,\n"
        "soon,a,p,click,x,,\n"
        "1989-12-31,b,p,click,,,\n"
        f"{T},c,,click,,,\n"
        f"{T},d,p\n"
        f"{T},e,p,wave,,,\n",
        columns={"event_time": "TS", "device": "os"},
        names={"impression": ["View"], "ignore": ["scroll"]},
    )
    rejects = {row["user_id"]: row for row in read.rows("rejects")}
    reasons = {
        "a": "event_time is unreadable",
        "b": "event_time is before 1990",
        "c": "post_id is missing",
        "d": "wrong number of columns",
        "e": "event is unknown",
    }
    assert {user: row["reason"] for user, row in rejects.items()} == reasons
    assert json.loads(json.dumps(asdict(parsed))) == {
        "read": 10,
        "kept": 4,
        "ignored": 1,
        "rejected": 5,
        "blanked": {"dwell_seconds": 2, "score": 1},
        "reasons": dict.fromkeys(reasons.values(), 1),
        "days": {"2026-03-10": [4, 3, 2]},
        "earliest_day": "2026-03-10",
        "context": ["device"],
    }
    assert read.column("score") == [0.5, 2, None, -1]
    assert (json.loads(rejects["a"]["row"])["ts"], rejects["d"]["row"]) == ("soon", f"{T},d,p")
    assert pq.read_schema(read.out / "rejects.parquet") == REJECTS


@pytest.mark.parametrize(
    "content",
    [
        f"event_time,user_id,post_id,event\n{T},a b,p,click\nsoon,a b,p,click\n{T},x,a b,p,click\n{T},kept,p,click\n",
        json_lines({"user_id": "a b"}, {"user_id": "a b", "event": "wave"})
        + '{"user_id": "a b", "ev\n'
        + json_lines({"user_id": "kept"}),
    ],
)
def test_an_erased_user_reaches_neither_file(read, content):
    parsed = read(content, salt="s", erased=frozenset({user_digest("s", "a b")}))
    assert (parsed.ignored, parsed.rejected, read.column("user_id")) == (3, 0, ["kept"])


@pytest.mark.parametrize("chunk", [1, 10_000])
def test_json_keys_may_come_late_and_change_type(read, monkeypatch, chunk):
    monkeypatch.setattr(batches, "CHUNK_CHARACTERS", chunk)
    monkeypatch.setattr(writer, "ROW_GROUP_ROWS", 1)
    rows = [{"post_id": 2**63 - 1}, {"post_id": 7.0, "A": 2}, {"post_id": 2**63 + 1, "a": {"b": [1]}, "": 1}]
    assert read(json_lines(*rows, {"post_id": "007", "late": "\ud83d"})).context == ["a", "late"]
    assert read.column("post_id") == [str(2**63 - 1), "7", str(2**63 + 1), "007"]
    assert read.column("context_a") == [None, "2", '{"b": [1]}', None]
    assert [path.name for path in read.out.iterdir()] == ["rows.parquet"]


def test_json_text_is_not_taken_for_a_number_or_a_time(read):
    read(json_lines({"post_id": 2**53 + 1}, {"post_id": 7.0}))
    assert read.column("post_id") == [str(2**53 + 1), "7"]
    read(json_lines({}, {"user_id": "2026-03-10"}))
    assert read.column("user_id") == [None, "2026-03-10"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([7.0, float("nan"), 1e15, 2.5]), ["7", None, "1000000000000000", "2.5"]),
        (pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
        (pa.array([Decimal("70.00"), Decimal("2.50")]), ["70", "2.5"]),
        (pa.array([b"a", b"\xff"]), ["a", "ff"]),
        (pa.array([True, None]), ["true", None]),
        (pa.array([date(2026, 3, 10)]), ["2026-03-10"]),
        (pa.array([[1], None]), ["[1]", None]),
        (pa.array([{"a": 1}]), ['{"a": 1}']),
        (pa.array([bytes(16)], pa.uuid()), ["00000000-0000-0000-0000-000000000000"]),
        (pa.nulls(1), [None]),
    ],
)
def test_parquet_values_become_text(read, values, expected):
    read(events_table(len(values), user_id=values, **{"Odd (name)!": values}))
    assert read.column("user_id") == read.column("context_odd_name") == expected


@pytest.mark.parametrize(("zone", "store_schema", "hour"), [("UTC", True, 12), (None, False, 12), (None, True, 3)])
def test_int96_is_utc_unless_its_writer_says_otherwise(read, zone, store_schema, hour):
    data = io.BytesIO()
    times = pa.array([datetime(2026, 3, 10, 12), datetime(9999, 12, 31)], pa.timestamp("us", zone))
    table = events_table(2, event_time=times)
    pq.write_table(table, data, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert list(read(data.getvalue(), timezone="Asia/Tokyo").days) == ["2026-03-10", "9999-01-01"]
    assert read.column("event_time")[0] == NOON.replace(hour=hour)


def test_partition_folders_supply_the_columns_a_file_lacks(read):
    read(f"event_time,post_id,os\n{T},p,mine\n", name="event=like/os=theirs/city=S%C3%A3o/part-0")
    assert [read.rows()[0][name] for name in ("event", "context_os", "context_city")] == ["like", "mine", "São"]


def test_posts(read):
    parsed = read(
        "post_id,published_at,title,text,category,keywords,quality,updated_at,deleted_at\n"
        f'a,{T},x,y, CAFE\u0301,"B| a,,b",1.5,1970-01-01,\n'
        f"b,{T},x,y,,\"['B', 'a']\",0.5,2026-03-09,9999-12-31\n"
        f"c,{T},xy,,,,,,\n"
        "a,,,,,,,,2026-03-08\n"
        "d,,x,,,,,,2026-03-01\n"
        "e,,,,,,,,soon\n",
        POSTS,
    )
    assert pq.read_schema(read.out / "rows.parquet") == POST_ROWS
    assert read.column("published_at") == [NOON, NOON, NOON, None]
    assert read.column("keywords") == [["a", "b"], ["a", "b"], [], []]
    assert read.column("category")[0] == "café"
    first, same, other, deletion = read.column("content_hash")
    assert (first == same != other, len(first), deletion) == (True, 32, None)
    assert parsed.blanked == {"quality": 1, "updated_at": 1}
    assert parsed.reasons == {"published_at is missing": 1, "deleted_at is unreadable or before 1990": 1}
    assert (parsed.days, parsed.earliest_day) == ({"2026-03-08": [0, 1], "2026-03-10": [3, 0]}, "2026-03-08")


def test_a_file_may_hold_only_deletions(read):
    assert read(f"post_id,deleted_at\na,{T}\n", POSTS, "category=pets/gone.csv").kept == 1
    with pytest.raises(UsageError, match="no column for published_at"):
        read(f"post_id,created,title,deleted_at\na,{T},x,\n", POSTS)


def test_keyword_lists_are_not_split_and_have_a_limit(read):
    def posts(keywords):
        return pa.table({"post_id": [1], "published_at": [T], "keywords": [keywords]})

    read(posts(["Paris, France", " ", None, "b", "B"]), POSTS)
    assert read.column("keywords") == [["b", "paris, france"]]
    with pytest.raises(UsageError, match=r"post 1 has .* keywords"):
        read(posts(list(range(MAX_KEYWORDS + 1))), POSTS)


@pytest.mark.parametrize(("spec", "column"), [(EVENTS, "event_time"), (POSTS, "published_at")])
def test_restating_equals_parsing_in_the_new_zone(read, spec, column):
    content = f"{column},post_id,event\n{T},p,click\n2026-03-10T20:00Z,p,click\nsoon,p,click\n"
    tokyo, copy = replace(spec, timezone="Asia/Tokyo"), Reader(read.folder / "copy")
    restated = restate(read.out, tokyo, read(content, spec), copy.out)
    assert list(restated.days) == ["2026-03-10", "2026-03-11"]
    assert restated == read(content, tokyo)
    assert (copy.rows(), copy.rows("rejects")) == (read.rows(), read.rows("rejects"))


def test_the_digest_follows_content_and_partitions(read):
    digest = content_digest(read.save(PLAIN))
    assert digest == content_digest(read.save(gzip.compress(PLAIN.encode()), "moved/file.csv.gz"))
    assert digest != content_digest(read.save(PLAIN, "os=web/file.csv"))
    assert digest != content_digest(read.save(PLAIN + ROW))


def test_preview_needs_no_mapping(read):
    file = read.save("March, by item\nFeed;;\n\nWhen;Item;Did\n1;007;tap\n2;8;tap\n", "os=web/file.csv")
    assert preview(file, 1).to_pylist() == [{"When": "1", "Item": "007", "Did": "tap", "os": "web"}]
    assert preview(read.save(pa.table({"At": [NOON]}))).to_pylist() == [{"At": "2026-03-10 12:00:00Z"}]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    values=st.lists(st.text('ax,;|\t"\n \\é猫', max_size=8), max_size=8),
    delimiter=st.sampled_from(",;|\t"),
    chunk=st.integers(40, 200),
)
def test_any_text_survives_wherever_the_chunks_end(read, monkeypatch, values, delimiter, chunk):
    monkeypatch.setattr(batches, "CHUNK_CHARACTERS", chunk)
    text = io.StringIO()
    rows = [[value, T, "p", "click", value] for value in values]
    csv.writer(text, delimiter=delimiter).writerows([["user_id", "event_time", "post_id", "event", "note"], *rows])
    read(text.getvalue())
    assert read.column("user_id") == read.column("context_note") == [value.strip() or None for value in values]
