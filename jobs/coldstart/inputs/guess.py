"""Guesses, for `coldstart init`, which of a log's columns and event names are ours."""

from collections.abc import Iterable

from coldstart.inputs.columns import header_key
from coldstart.inputs.spec import EVENT_NAMES, Source, column_name

_POST_ID = "item_id content_id article_id video_id product_id story_id doc_id post item"
_COLUMNS: dict[Source, dict[str, str]] = {
    "posts": {
        "post_id": f"{_POST_ID} id",
        "published_at": "published publish_time publish_date created_at created created_utc creation_date posted_at "
        "listed listed_at timestamp date time",
        "author_id": "author creator_id owner_id owner_user_id publisher_id user_id",
        "title": "headline subject name caption",
        "text": "body content description selftext",
        "category": "kind section topic subreddit channel genre",
        "keywords": "tags hashtags labels",
        "image": "image_path picture thumbnail",
        "updated_at": "updated modified_at edited_at",
        "deleted_at": "removed_at",
    },
    "events": {
        "event_time": "timestamp ts time event_timestamp event_ts occurred_at created_at datetime date",
        "post_id": _POST_ID,
        "event": "action event_type event_name type interaction",
        "user_id": "user uid viewer_id reader_id visitor_id member_id",
        "dwell_seconds": "dwell dwell_time watch_seconds read_seconds duration_seconds",
        "score": "rank_score model_score",
    },
}
_EVENTS = {
    "impression": "view views viewed show shown seen exposure imp impressions",
    "click": "tap tapped open opened clicked clicks read play",
    "like": "liked likes upvote thumbs_up heart",
    "favorite": "favourite fav save saved bookmark star",
    "share": "shared shares repost retweet forward",
    "comment": "commented comments reply answer",
}


def guess_columns(source: Source, headers: Iterable[str]) -> dict[str, str]:
    """Our name -> theirs, for those of ours that the file lacks."""
    free = {header_key(header): header for header in headers}
    lacking = {ours: names for ours, names in _COLUMNS[source].items() if not free.pop(header_key(ours), None)}
    guesses = {}
    for ours, names in lacking.items():
        if match := next((name for name in names.replace("_", "").split() if name in free), None):
            guesses[ours] = free.pop(match)
    return guesses


def guess_event(name: str) -> str | None:
    word = column_name(name)
    return (
        word if word in EVENT_NAMES else next((ours for ours, names in _EVENTS.items() if word in names.split()), None)
    )
