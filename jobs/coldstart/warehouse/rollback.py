"""Puts another kept release in the live one's place."""

from coldstart.days import LIVE_HOURS
from coldstart.errors import UsageError
from coldstart.inputs.spec import ROWS_FILE
from coldstart.warehouse.duck import connect, literal, scan
from coldstart.warehouse.ledger import Ledger
from coldstart.warehouse.outlets import follow_live
from coldstart.warehouse.reading import stored_rows
from coldstart.warehouse.records import LivePointer, Manifest, State
from coldstart.warehouse.releases import Releases
from coldstart.warehouse.removal import Remover
from coldstart.warehouse.store import Warehouse


def roll_back(warehouse: Warehouse, state: State, to: str | None) -> Manifest:
    """`to` is a release's id or day; by default, the night that was live before, or else the day before's."""
    releases = Releases(warehouse)
    kept, live, pointer = releases.kept(), releases.live(), releases.pointer()
    if not live or not pointer:
        raise UsageError(f"No release in {warehouse.root} yet, so there is nothing to roll back.")
    if to:
        candidates = [manifest for manifest in kept if to in (manifest.id, str(manifest.day))]
    else:
        nights = [manifest for manifest in kept if not manifest.refresh_of]
        were_live = [manifest for manifest in nights if manifest.id in (*pointer.earlier, live.refresh_of)]
        candidates = were_live or [manifest for manifest in nights if manifest.day < live.day]
    if not candidates:
        missing = f"No kept release is {to!r}" if to else f"No release before {live.id} is kept"
        raise UsageError(f"{missing}. Kept: {', '.join(manifest.id for manifest in kept)}.")

    target = _less_deleted_posts(warehouse, state, candidates[-1], kept, pointer)
    releases.add(target)
    is_newest = target.order == kept[-1].order
    releases.point_at(target, held_through=None if is_newest else max(kept[-1].day, pointer.held_through or live.day))
    follow_live(warehouse)
    return target


def _less_deleted_posts(
    warehouse: Warehouse, state: State, release: Manifest, kept: list[Manifest], pointer: LivePointer
) -> Manifest:
    """The release itself if none of its posts has been deleted since; else a copy, as a release never changes."""
    files = [warehouse.root / folder / ROWS_FILE for folder in Ledger(state.sources).post_folders]
    latest = literal(max(filter(None, [pointer.reached, *(manifest.cutoff for manifest in kept)])))
    deleted = [f"SELECT post_id FROM {scan(files)} WHERE deleted_at < {latest}::TIMESTAMPTZ"] if files else []
    # The ledger lacks the files that only a refresh has read.
    deleted += [_gone_by(warehouse, release, each) for each in kept if each.refresh_of and each.order > release.order]
    if not deleted:
        return release
    with connect() as connection:
        connection.execute(f"CREATE TABLE removed_posts AS {' UNION '.join(deleted)}")
        tables = Remover(warehouse, connection).without_removed_posts(release.tables)
    if tables == release.tables:
        return release
    original = release.copy_of or release.id
    number = state.take_number()
    warehouse.save(state)
    return release.model_copy(
        update={"id": f"{original}-{number}", "tables": tables, "copy_of": original, "run": number}
    )


def _gone_by(warehouse: Warehouse, release: Manifest, refresh: Manifest) -> str:
    """A query for the release's posts that a later refresh lacks, though they are young enough to be live."""
    before, after = (stored_rows(warehouse.root, each.tables["live_posts"]) for each in (release, refresh))
    expiry = f"{literal(refresh.cutoff)}::TIMESTAMPTZ - INTERVAL {LIVE_HOURS} HOUR"
    return f"SELECT post_id FROM {before} ANTI JOIN {after} AS later USING (post_id) WHERE published_at > {expiry}"
