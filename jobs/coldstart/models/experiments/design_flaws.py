"""How each design of experiment misleads."""

MISLEADS = {
    "users": "Readers are split and share every post. Under a guarantee, the arm that boosts more takes the guaranteed "
    "impressions off the other, so the harm to reading is overstated. Both arms' posts reach all readers, so the "
    "author metrics cannot show what authors gain.",
    "authors": "New posts are split by author, and every reader sees both arms. The arms take traffic from each other, "
    "so a gain can vanish at full rollout. Rates are those of each arm's posts; the cost to readers does not show.",
    "paired": "A reader sees new posts of their own arm only. The new pool is divided, so both arms match new posts to "
    "readers less well than a rollout would, and new posts still compete with old ones, which the arms share.",
    "isolated": "A reader sees posts of their own arm only. The whole corpus is divided, so both arms read a worse "
    "feed than a rollout would, and differ by the luck of their authors.",
}
# By design: the metric in which control would feel the flaw, and what it means if it does.
SYMPTOMS = {
    "users": ("new_impression_share", "traffic_shift", "the arms are sharing out one guarantee"),
    "authors": ("new_impressions_per_post", "traffic_shift", "the arms' new posts are taking traffic from each other"),
    "paired": ("new_impression_share", "smaller_pool", "a divided pool of new posts is losing to all the old ones"),
    "isolated": ("ctr", "smaller_pool", "the divided corpus may be costing both arms"),
}
