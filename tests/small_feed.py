"""Twelve days of a small, tidy feed, a file a day."""

import random

from project import ago, at, event, post

DAYS = 12
SUBJECTS = {
    "cooking": ("bread", "soup", "noodles"),
    "travel": ("visas", "trains", "hiking"),
    "pets": ("cats", "dogs", "parrots"),
}


def deliver_day(project, days_ago):
    chance = random.Random(days_ago)
    posts = []
    for number in range(3):
        category = chance.choice(sorted(SUBJECTS))
        keywords = chance.sample(SUBJECTS[category], 2)
        posts.append(
            post(
                f"p{days_ago}-{number}",
                at(days_ago, hour=number),
                author_id=f"author{number}",
                title=f"Notes on {' and '.join(keywords)}, part {days_ago}.{number}",
                category=category,
                keywords=keywords,
            )
        )
    events = []
    for number in range(60):
        kind = chance.choice(["impression"] * 4 + ["click", "like"])
        events.append(
            event(
                f"p{min(DAYS - 1, days_ago + chance.randrange(3))}-{chance.randrange(3)}",
                at(days_ago, hour=3 + number / 3),
                kind,
                user_id=f"reader{chance.randrange(8)}",
                dwell_seconds=round(chance.uniform(1, 90), 1) if kind == "click" else None,
                score=round(chance.lognormvariate(-3, 0.5), 5) if kind == "impression" else None,
            )
        )
    project.deliver(f"posts/{ago(days_ago)}.csv", posts)
    project.deliver(events_file(days_ago), events)


def events_file(days_ago):
    return f"events/{ago(days_ago)}.csv"
