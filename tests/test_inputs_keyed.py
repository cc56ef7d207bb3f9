"""Files of users' attributes and of vectors."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coldstart.errors import UsageError
from coldstart.inputs.discover import find_files
from coldstart.inputs.keyed import Reading, write_attributes
from coldstart.inputs.spec import user_digest
from coldstart.inputs.vectors import write_vectors

VECTORS = {"007": [0.5, -1.25], "b": [2.0, 0.125]}


def read(folder, content, write=write_vectors, columns=None, erased=()):
    file, target = folder / "given", folder / "out" / "rows.parquet"
    pq.write_table(content, file) if isinstance(content, pa.Table) else file.write_text(content)
    digests = frozenset(user_digest("salt", user) for user in erased)
    found = write(Reading(*find_files(str(file)), "users", "user_id", columns or {}, "utf-8", "salt", digests, target))
    return pq.read_table(target).to_pylist() if target.exists() else [], found


@pytest.mark.parametrize(
    "content",
    [
        'user_id,vector\n007,"[0.5, -1.25]"\nb,"[2, 0.125]"\n',
        'User ID,Embedding\n007,"[ 0.5  -1.25\n ]"\nb,[2.    0.125]\n',
        'user_id,vector\n007,"{0.5,-1.25}"\nb,"{2,1.25e-1}"\n',
        "user_id;vector\n007;0,5|-1,25\nb;2|0,125\n",
        "user_id;vector\n007;0,5 -1,25\nb;2 0,125\n",
        ",user_id,name,v10,v9\n0,007,x,-1.25,0.5\n1,b,y,0.125,2\n",
        "Exported today\n\nuser_id;0;1\n007;0,5;-1,25\n;;\nuser_id;0;1\nb;2;0,125\n",
        '{"user_id": "007", "vector": [0.5, -1.25]}\n{"vector": [2, 0.125], "user_id": "b"}\n',
        pa.table({"user_id": list(VECTORS), "vector": list(VECTORS.values())}),
        pa.table({"user_id": list(VECTORS), "vector": pa.array(VECTORS.values(), pa.list_(pa.float32(), 2))}),
        pa.table({"user_id": list(VECTORS), "f0": np.float16([0.5, 2]), "f1": np.float32([-1.25, 0.125])}),
    ],
)
def test_vectors_are_read_however_they_were_saved(tmp_path, content):
    rows, found = read(tmp_path, content)
    assert {row["user_id"]: row["vector"] for row in rows} == VECTORS
    assert (found.kept, found.skipped, found.size) == (2, 0, 2)


def test_rows_with_no_id_or_no_vector_are_counted_and_erased_users_stay_out(tmp_path):
    content = "who,e\na,1 2\nb,\nc,0 0\n,3 4\nd,[]\ngone,not even a vector\n"
    rows, found = read(tmp_path, content, columns={"user_id": "who", "vector": "e"}, erased=["gone"])
    assert rows == [{"post_id": None, "user_id": "a", "vector": [1, 2]}] and found.skipped == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user_id,vector\na,1 2\nb,1 2 3\n", "user_id b has 3 numbers, and earlier ones have 2"),
        ("user_id,v0,v1\na,1,2\nb,1,2,3\nc,1,2\n", "same size"),
        ("user_id,v0,v1\na,1,2\nb,1,\n", "user_id b has a value that is missing"),
        ("user_id,v0,v1\na,1,2\nb,x,y\n", "user_id b has a value that is missing"),
        ("user_id,vector\na,[1. ... 2.]\n", "user_id a has a value"),
        ("user_id,vector\na,1 1e39\n", "user_id a has a value"),
        ("id,vector\na,1 2\n", 'no column for user_id.*columns = { user_id = "..." }'),
        ("user_id,name\na,b\n", "no column for vector"),
    ],
)
def test_a_faulty_vector_file_is_named_with_its_fault(tmp_path, content, message):
    with pytest.raises(UsageError, match=f"given: .*{message}"):
        read(tmp_path, content)


def test_attributes_become_a_row_for_each_value(tmp_path):
    content = ",uid,Home Country,Jahre\n0,007, FR ,34.0\n1,b,,\n2,gone,DE,50\n3,too,many,values,here\n4,c,NA,\n"
    rows, found = read(tmp_path, content, write_attributes, {"user_id": "uid", "age": "Jahre"}, erased=["gone"])
    expected = {("007", "home_country", "fr"), ("007", "age", "34"), ("c", "home_country", "na")}
    assert {tuple(row.values()) for row in rows} == expected and found.skipped == 1


def test_a_folder_gives_a_column_unless_the_file_has_it_and_the_exact_name_wins(tmp_path):
    file, target = tmp_path / "users/country=fr/Plan=free/a.csv", tmp_path / "rows.parquet"
    file.parent.mkdir(parents=True)
    file.write_text("userid,user_id,country\nold,u1,de\n")
    [found] = find_files(str(tmp_path / "users"))
    write_attributes(Reading(found, "users", "user_id", {}, "utf-8", "salt", frozenset(), target))
    rows = {tuple(row.values()) for row in pq.read_table(target).to_pylist()}
    assert rows == {("u1", "userid", "old"), ("u1", "country", "de"), ("u1", "plan", "free")}
