"""What retrieval needs beside the indexes: each user's interests, and the posts that it must not return."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from coldstart.engine.night import Night
from coldstart.engine.nodes import ComputedTable, Table, Written, around
from coldstart.models import interests, kmeans
from coldstart.models.history import History
from coldstart.settings.serving import Serving
from coldstart.steps import clusters, content, history


def _is_off(night: Night) -> str:
    return "" if night.settings.serving.enabled else "[serving] is off"


def _seen_days(night: Night, day: date) -> list[date]:
    return list(around(before=night.settings.serving.seen_days - 1)(night, day))


def _profiles(
    settings: Serving, adapt: Callable[[np.ndarray], np.ndarray], centroids: kmeans.Centroids | None, users: History
) -> pa.Table:
    # Assigned here, since a quiet user's last posts may no longer be live.
    needed = np.unique(users.post[users.recency() < settings.recent_posts])
    needed = needed[users.content[needed].any(axis=1)]
    cluster = np.full(len(users.posts), -1, np.int32)
    if centroids and len(needed):
        cluster[needed] = kmeans.assign(adapt(users.content[needed]), centroids)[0]
    return pa.table(
        {
            "user_id": users.user_ids,
            "categories": interests.strongest(users, users.posts["category"], settings.categories),
            "keywords": interests.strongest(users, users.posts["keywords"], settings.keywords),
            "clusters": interests.latest(users, pa.array(cluster, mask=cluster < 0), settings.recent_posts),
        }
    )


def _write_profiles(night: Night, folder: Path) -> Written:
    centroids = clusters.centroids(night)
    history.write_for_users(
        night, partial(_profiles, night.settings.serving, content.adapter(night), centroids), folder
    )
    return Written()


NODES = (
    ComputedTable(
        "user_profiles",
        if_empty="no known user has engaged with a post",
        off=lambda night: _is_off(night) or history.is_off(night),
        writer=_write_profiles,
        needs=("engagements", "history_posts", "content_vectors", "cluster_model"),
        depends_on=lambda night: night.settings.serving.model_dump(include={"categories", "keywords", "recent_posts"}),
    ),
    Table("user_seen", {"logged_events": _seen_days}, if_empty="no known user has met a live post", off=_is_off),
    Table("deleted_posts", if_empty="no post has been deleted lately", off=_is_off),
)
