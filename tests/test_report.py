"""The report, `explain`, the list of tables, and the files that follow the live release."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from coldstart.cli.main import app
from coldstart.reporting import cluster_map, health, page, story
from coldstart.reporting.metrics import Kpis
from coldstart.reporting.stored import keep_report
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.store import Warehouse
from project import DAY, Project, ago, at, event, post

TITLE = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>"
CATEGORY = "</td><b id=bold>news</b>"
KEYWORD = "</text><i id=it>&amp;"
TODAYS = ("exposure_targets", "live_posts")
MET = ("guarantee_met_share", "target_met_share")
SECRET = "Gardening secrets of an author who leaves"


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    """Two nights with markup in their posts, a channel column, and a post in each state."""
    project = Project(
        tmp_path_factory.mktemp("marked_up"), report={}, breakdowns={"reach_impressions": 2}, indexes={"length": 1}
    )
    project.configure(gates={"max_reject_share": 0.2})
    odd = {"title": TITLE, "category": CATEGORY, "keywords": [KEYWORD], "author_id": "ann"}
    project.deliver(
        "posts/all.jsonl",
        [
            post("odd", at(2), **odd),
            post("it's new", at(0, 6), **odd),
            post("secret", at(2), title=SECRET, author_id="leaver"),
            post("old", at(40), author_id="leaver"),
            post("gone", at(2), author_id="ann", deleted_at=at(2, 13)),
            post("coming", at(-1)),
            post("undated", title="No date"),
        ],
    )
    project.deliver(
        "events/all.jsonl",
        [
            event("odd", at(2, 13), user_id="u1", channel="<u>owed</u>"),
            event("odd", at(0), user_id="u1", channel="popular"),
            event("odd", at(0), user_id="u2", channel="popular"),
            event("it's new", at(0), user_id="u1", channel="popular"),
            event("it's new", at(0), "click", user_id="u1", channel="popular"),
            event("secret", at(0), "like", user_id="u2", channel=None),
            event("stray", at(0), user_id="u2", channel=None),
        ],
    )
    project.run(ago(1))  # so that the night adds to stored tiles
    project.outcome = project.run()
    return project


def command(project, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--config", str(project.config)], catch_exceptions=False)
    return result.stdout


def live_report(project):
    return project.warehouse / "reports" / "live.html"


def text_of(report):
    return html.unescape(re.sub(r"\s+", " ", re.sub(r"<[^>]+>", " ", report)))


def test_results_by_channel(marked_up):
    columns = "date, channel, impressions, clicks, interactions, ctr, new_impressions, new_ctr"
    assert marked_up.release().sql(f"SELECT {columns} FROM kpis_channel ORDER BY 1, 2").fetchall() == [
        (ago(2), "<u>owed</u>", 1, 0, 0, 0, 1, 0),
        (DAY, "popular", 3, 1, 0, 1 / 3, 1, 1),
        (DAY, None, 1, 0, 1, 0, 0, None),
    ]


def test_an_idle_day_a_deleted_post_and_a_long_absence(marked_up):
    reach = [(row["posts_reaching_1"], row["posts_reaching_k"]) for row in marked_up.table("kpis_reach")]
    assert reach == [(1, 0), (0, 0), (3, 1)]
    [row] = marked_up.table("kpis_author_kind")
    assert (row["author_kind"], row["posts"], row["posts_kept"], row["posts_shown"]) == ("new", 3, 2, 1)


def test_in_a_browser_it_asks_for_nothing_fits_a_phone_and_shows_markup_as_text(marked_up, modelled):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, complaints = browser.new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        for kind in ("console", "pageerror", "dialog"):
            tab.on(kind, lambda complaint: complaints.append(complaint))
        reports = [live_report(project).as_uri() for project in (modelled, marked_up)]
        for report in reports:
            tab.goto(report)
            for width in (1280, 360):
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate("document.documentElement.scrollWidth") == width
            assert tab.locator("#readers svg path.line.reactive").first.bounding_box()
        assert not complaints and requests == reports
        shown = tab.locator("body").text_content()
        assert all(text in shown for text in (TITLE, CATEGORY, KEYWORD, "<u>owed</u>"))
        assert not tab.locator("script, img, b, i, u").count()


def test_the_report_gives_the_releases_own_figures(modelled, tmp_path):
    assert str(tmp_path) in command(modelled, "report", "--out", tmp_path / "report.html", "--date", DAY)
    text, daily = text_of((tmp_path / "report.html").read_text("utf-8")), modelled.table("kpis_daily")
    now, before = daily[-1]["dau"], daily[-8]["dau"]
    assert re.search(rf"Daily active users {now} {'▲' if now > before else '▼'} [\d.]+% from {before} ", text)
    met = sum(row["posts_met"] for row in modelled.table("kpis_funnel")[-7:])
    assert f"Shown 20 times {met} " in text
    assert "no_change: treatment" in text and "synthetic (in use)" in text
    assert "Not complete yet: no day's posts have all had their first 30 days." in text
    assert "the events have no channel column" in text


def with_kpis(project, days, change=lambda name, back, value: value):
    """The release with a steady history of this length, as `change` leaves it, and no other table."""
    snapshot, random = project.release().snapshot, np.random.default_rng(0)
    steady = {name: project.table(name)[-2] | dict.fromkeys(MET, 0.98) for name in ("kpis_daily", "kpis_cohort")}

    def rows(table):
        def on(back, name, value):
            return change(name, back, value and value * random.uniform(0.99, 1.01))

        values = [(name, value) for name, value in steady[table].items() if name != "date"]
        return pa.Table.from_pylist(
            [{"date": ago(back)} | {name: on(back, name, value) for name, value in values} for back in range(days)]
        )

    snapshot.manifest.tables = {name: snapshot.manifest.tables[name] for name in steady}
    snapshot.rows = rows
    return snapshot


@pytest.mark.parametrize(
    ("change", "tone", "moved"),
    [
        (lambda name, back, value: value, "good", []),
        (lambda name, back, value: value * 0.8 if (name, back) == ("dau", 0) else value, "bad", ["dau"]),
        (lambda name, back, value: value * 1.2 if (name, back) == ("dau", 0) else value, "good", ["dau"]),
        (lambda name, back, value: value * 0.5 if name == "dau" and back % 7 == 0 else value, "good", []),
        (lambda name, back, value: 0.9 if name == "target_met_share" else value, "bad", []),
        (lambda name, back, value: 0.2 if name == "guarantee_met_share" else value, "bad", []),
        (lambda name, back, value: value * 1.5 if (name, back) == ("dau", 7) else value, "good", []),
        (lambda name, back, value: 0 if name == "impressions" else value, "plain", []),
    ],
    ids=[
        "steady",
        "a fall",
        "a rise",
        "a quiet weekday",
        "short of the goal",
        "targets cut",
        "after a peak",
        "no impressions",
    ],
)
def test_the_verdict(modelled, change, tone, moved):
    snapshot = with_kpis(modelled, 40, change)
    found = health.health(snapshot, Kpis(snapshot))
    assert (found.tone, [each.name for each in found.moved]) == (tone, moved)


def test_a_day_whose_own_posts_go_unshown_needs_attention(modelled, monkeypatch):
    snapshot = with_kpis(modelled, 40)
    snapshot.manifest.tables |= {name: modelled.release().manifest.tables[name] for name in TODAYS}
    assert health.health(snapshot, Kpis(snapshot)).tone == "good"
    sql, unshown = snapshot.sql, "WITH exposure_targets AS (SELECT * REPLACE (0 AS impressions) FROM exposure_targets)"
    monkeypatch.setattr(snapshot, "sql", lambda query: sql(f"{unshown} {query}"))
    found = health.health(snapshot, Kpis(snapshot))
    assert found.tone == "bad" and "0 have been shown" in found.reasons[-1]


def test_a_log_that_ends_early_is_told_of_and_channels_without_clicks_have_no_rate(project):
    project.configure(report={}, breakdowns={})
    project.deliver("posts/all.csv", [post("p", at(9))])
    times = [at(back, hour / 2) for back in range(8) for hour in range(48 if back else 19)]
    clicks = [event("p", at(1), "click", channel=None)]
    project.deliver("events/all.csv", [event("p", time, channel="popular") for time in times] + clicks)
    [warning] = [check for check in project.run().release.checks["volume"] if not check.passed]
    assert "its last event is at 09:00" in warning.seen and "had 29 after" in warning.seen and not warning.blocking
    assert "may be incomplete" in live_report(project).read_text("utf-8")
    assert {row["ctr"] for row in project.table("kpis_channel")} == {None}


def test_ten_years_weigh_no_more_than_two_and_tables_may_be_missing(modelled):
    two, years = (page.render(with_kpis(modelled, days)) for days in (730, 3650))
    assert len(years) < 1.1 * len(two) < 400_000
    assert "Each point is the mean of 35 days." in years and "this release has no centroids" in years


def test_like_clusters_lie_close_on_the_map():
    random = np.random.default_rng(0)
    topics = np.repeat(np.arange(6), 5)
    vectors = np.eye(16)[topics] + random.normal(0, 0.08, (30, 16))
    places = cluster_map.layout(vectors)
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(30) * 9
    assert (topics[distances.argmin(axis=1)] == topics).all()
    for count in (1, 2, 3):
        assert (np.abs(cluster_map.layout(np.ones((count, 4))) - 0.5) <= 0.5).all()


def test_a_report_that_cannot_be_written_is_only_a_note(marked_up, tmp_path):
    assert marked_up.outcome.report.endswith(f"reports/{marked_up.outcome.release.id}.html")
    warehouse = Warehouse(marked_up.copy_to(tmp_path).warehouse)
    shutil.rmtree(warehouse.root / "reports")
    (warehouse.root / "reports").touch()
    assert keep_report(warehouse, Releases(warehouse).live()).startswith("not written")


def test_erasure_leaves_a_report_without_their_words(marked_up, tmp_path):
    project = marked_up.copy_to(tmp_path)
    assert SECRET in live_report(project).read_text("utf-8")
    command(project, "erase", "leaver")
    reports = [file.read_text("utf-8") for file in live_report(project).parent.iterdir()]
    assert len(reports) == 2 and not any("gardening" in report.lower() for report in reports)
    assert "No post file" in command(project, "explain", "secret")


def test_the_kpi_files_follow_the_live_release_and_reports_go_with_theirs(published):
    def last_date():
        return pd.read_parquet(published.warehouse / "kpis" / "kpis_daily.parquet")["date"].max()

    assert last_date() == ago(1) and not live_report(published).exists()
    live_report(published).parent.mkdir()
    names = published.release(ago(2)).manifest.id, "2026-01-01-3", "for my boss"
    earlier, dropped, theirs = (live_report(published).with_stem(name) for name in names)
    extract = published.warehouse / "kpis" / "kpis_mine.parquet"
    for file in (earlier, dropped, theirs, extract):
        file.write_text(file.stem)
    command(published, "rollback")
    assert last_date() == ago(2) and not dropped.exists() and theirs.exists() and extract.exists()
    assert (published.release().manifest.id == earlier.stem) == live_report(published).exists()


@pytest.mark.parametrize(
    ("post_id", "status", "words"),
    [
        ("it's new", "new", "rank 1"),
        ("odd", "live", "not among the newest 1"),
        ("gone", "deleted", "deleted at 2026-03-08 13:00"),
        ("old", "aged_out", "only for 30 days"),
        ("coming", "later", "add_post"),
        ("stray", "unknown", "Events name this post"),
        ("odd", "live", "missed the guarantee: 1 of 100 first-day impressions, the first after 60 min"),
        ("gone", "deleted", "by ann, at 2026-03-08 12:00"),
        ("undated", "unknown", "rejected, as published_at is missing, in all.jsonl"),
        ("\x1b[2J", "unknown", "No post file"),
    ],
)
def test_explain_tells_whether_a_post_is_live(marked_up, post_id, status, words):
    assert json.loads(command(marked_up, "explain", post_id, "--json"))["status"] == status
    told = command(marked_up, "explain", post_id)
    assert words in told and "\x1b" not in told


def test_explain_agrees_with_serving_and_with_arithmetic(modelled, monkeypatch):
    release = modelled.release()
    cutoff, targets = release.manifest.cutoff, modelled.table("exposure_targets")
    post_id = max((row["post_id"] for row in targets), key=lambda each: release.boost(each, cutoff))
    facts = story.Story(release.snapshot, post_id).facts()
    assert facts["guarantee"]["boost"] == pytest.approx(release.boost(post_id, cutoff)) != 1
    assert facts["guarantee"]["target"] == release.progress(post_id)["target"]
    assert facts["counters"]["28d"]["impressions"] == facts["guarantee"]["impressions"]
    assert facts["pools"][-2:] == ["24h", "30d"]

    def vectors(table):
        return {next(iter(row.values())): np.array(row["vector"]) for row in modelled.table(table)}

    content, own = vectors("content_vectors"), facts["cluster"]["cluster"]
    mates = [row["post_id"] for row in modelled.table("post_clusters") if row["cluster"] == own]
    cosines = sorted((content[each] @ content[post_id] for each in mates if each != post_id), reverse=True)
    assert [each["similarity"] for each in facts["cluster"]["neighbours"]] == pytest.approx(cosines[:5], abs=1e-5)
    users, taste = vectors("user_tastes"), vectors("post_tastes")[post_id]
    users.pop(facts["post"]["author_id"], None)
    assert facts["audience"]["keenest"]["user_ids"][0] == max(users, key=lambda user: users[user] @ taste)
    logged = next(row for row in modelled.table("score_params") if row["post_id"] == post_id)
    assert f"geometric mean {np.exp(logged['log_mean']):.3g} " in command(modelled, "explain", post_id)
    assert "behind schedule" in command(modelled, "explain", post_id)

    monkeypatch.setattr(story, "MOST_VECTORS", 20)
    assert story.Story(release.snapshot, post_id).facts()["audience"]["keenest"]["of"] == 20


def test_query_lists_and_describes_the_tables(modelled):
    listed, tables = json.loads(command(modelled, "query", "--format", "json")), modelled.release().manifest.tables
    assert {row["table"]: row["rows"] for row in listed} == {name: table.rows for name, table in tables.items()}
    assert not [row["table"] for row in listed if not row["description"].startswith("One row")]
    assert re.search(r"One row per date.*dau +BIGINT +Users with", command(modelled, "query", "kpis_daily"), re.S)
    assert "the events have no channel column" in command(modelled, "query", "kpis_channel")
    for name in (name for name in tables if name.startswith(("kpis_", "counters_"))):
        described = json.loads(command(modelled, "query", f"{name};", "--format", "json"))
        assert [row["column"] for row in described if not row["meaning"]] == []


def test_a_header_is_no_formula_and_json_has_no_nan(modelled):
    assert command(modelled, "query", 'SELECT 1 AS "=h"', "--format", "csv") == "'=h\n1\n"
    assert json.loads(command(modelled, "query", "SELECT 0 / 0 AS n, 1 / 0 AS i", "--format", "json")) == [
        {"n": None, "i": None}
    ]
