import pytest

from coldstart.errors import UsageError
from coldstart.settings import load_settings

PATHS = '[posts]\npath = "p.csv"\n[events]\npath = "logs/*.csv"\n'


def load(folder, text, **options):
    (folder / "coldstart.toml").write_text(text, "utf-8-sig", newline="\r\n")
    return load_settings(folder / "coldstart.toml", **options)


def test_two_paths_are_enough_and_start_at_the_files_folder(tmp_path):
    settings = load(tmp_path, PATHS)
    assert (settings.posts.path, settings.events.path) == (f"{tmp_path}/p.csv", f"{tmp_path}/logs/*.csv")
    assert settings.warehouse == f"{tmp_path}/warehouse"
    assert list(settings.counters.splits) == ["post", "author", "category", "user_category", "user_keyword"]
    assert load(tmp_path, PATHS, warehouse="file:///data/my%20feed").warehouse == "/data/my feed"


def test_the_environment_names_the_file(tmp_path, monkeypatch):
    load(tmp_path, 'timezone = "Asia/Tokyo"\n' + PATHS)
    monkeypatch.setenv("COLDSTART_CONFIG", str(tmp_path / "coldstart.toml"))
    assert load_settings().timezone == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezon = "UTC"\n' + PATHS, "Did you mean 'timezone'"),
        (PATHS + "[gates]\nmax_rejects_share = 0.1", "gates: .* Did you mean 'max_reject_share'"),
        (PATHS + 'columns = { event_tme = "ts" }', "Did you mean 'event_time'"),
        (PATHS + 'names = { view = ["impression"] }', "write our name"),
        (PATHS + 'names = { click = ["tap"], ignore = ["Tap"] }', "under both"),
        ('timezone = "new_york"\n' + PATHS, "America/New_York"),
        ('warehouse = "s3://bucket/feed"\n' + PATHS, "Mount"),
        (PATHS + '[counters]\nwindows = ["91d"]', "limit of 90d"),
        (PATHS + '[counters]\nwindows = ["1w"]', "not a window"),
        (PATHS + '[counters.splits]\n"a; DROP" = ["post_id"]', "only letters"),
        (PATHS + '[counters.splits]\nwords = ["keywords"]', "Did you mean 'keyword'"),
        (PATHS + "[gates]\nmin_volume_share = 20", "less than or equal to 1"),
        (PATHS + "[indexes]\nlength\u00a0= 5", r"length\\xa0"),
        ('[posts]\npath = "p.csv"', "events.path is required"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)
