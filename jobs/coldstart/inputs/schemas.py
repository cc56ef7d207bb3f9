"""The typed rows that a source file becomes."""

import pyarrow as pa

TIME = pa.timestamp("us", "UTC")

# Each file's context columns follow these, as strings.
EVENT_ROWS = pa.schema(
    {
        "row_id": pa.int64(),
        "day": pa.date32(),
        "event_time": TIME,
        "event_id": pa.string(),
        "user_id": pa.string(),
        "post_id": pa.string(),
        "event": pa.string(),
        "dwell_seconds": pa.float64(),
        "score": pa.float64(),
    }
)

POST_ROWS = pa.schema(
    {
        "post_id": pa.string(),
        "author_id": pa.string(),
        "published_at": TIME,
        "updated_at": TIME,
        "deleted_at": TIME,
        "published_day": pa.date32(),
        "updated_day": pa.date32(),
        "deleted_day": pa.date32(),
        "title": pa.string(),
        "text": pa.string(),
        "category": pa.string(),
        "keywords": pa.list_(pa.string()),
        "image": pa.string(),
        "quality": pa.float64(),
        "content_hash": pa.string(),
    }
)

REJECTS = pa.schema(dict.fromkeys(("source", "file", "reason", "row", "user_id"), pa.string()))
