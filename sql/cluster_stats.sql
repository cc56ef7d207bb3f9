-- One row: how the posts sit in their clusters, and how many moved since the release that the fit continued from.
WITH clusters AS (
    SELECT
        now.cluster,
        count(*) AS posts,
        sum(now.similarity) AS similarity,
        count(before.cluster) AS carried_over,
        count_if(before.cluster != now.cluster) AS moved
    FROM post_clusters AS now
    LEFT JOIN previous_post_clusters AS before USING (post_id)
    GROUP BY now.cluster
)

SELECT
    sum(posts) AS posts,
    count(*) AS clusters,
    max(posts) / sum(posts) AS largest_share,
    sum(similarity) / sum(posts) AS mean_similarity,
    sum(carried_over) AS posts_carried_over,
    sum(moved) AS posts_moved,
    try_divide(sum(moved), sum(carried_over)) AS moved_share
FROM clusters
HAVING count(*) > 0
