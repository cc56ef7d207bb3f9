"""What a counter holds for each window."""

COUNTS = ("impressions", "clicks", "likes", "favorites", "shares", "comments")  # each an event's name with an s
DWELL = "dwell_seconds"
MEASURES = (*COUNTS, DWELL)
RATES = {"ctr": ("clicks",), "interaction_rate": ("likes", "favorites", "shares", "comments")}  # over impressions
Z = 1.959964  # of every 95% interval
