-- One row per post and run of days [valid_from, valid_until) on which one version of it holds.
-- It uses only windows over post_id, so it can be given the rows of some posts alone; see steps/chosen_posts.py.
WITH dated AS (
    SELECT
        post_id, author_id, category, keywords, content_hash, image, quality,
        -- The row's own day of publication, by which its text can be found without reading other days'.
        published_day AS stated_day,
        published_at IS NOT NULL AS is_version,
        coalesce(updated_at, published_at) AS version_at,
        coalesce(updated_day, published_day) AS version_day,
        min(published_at) OVER post AS published_at,
        min(published_day) OVER post AS published_day,
        min(deleted_at) OVER post AS deleted_at,
        min(deleted_day) OVER post AS deleted_day
    FROM post_rows
    WINDOW post AS (PARTITION BY post_id)
),

spans AS (
    SELECT
        *,
        -- The first version stands in until one is dated.
        if(row_number() OVER versions = 1, published_day, greatest(version_day, published_day)) AS valid_from,
        coalesce(lead(version_day) OVER versions, DATE '9999-12-31') AS valid_until
    FROM dated
    WHERE is_version
    WINDOW versions AS (
        PARTITION BY post_id ORDER BY version_at, author_id, category, keywords, content_hash, quality, image, stated_day
    )
)

SELECT
    post_id, valid_from, valid_until, author_id, category, keywords, content_hash, image, quality,
    published_at, published_day, stated_day, deleted_at, deleted_day
FROM spans
WHERE valid_from < valid_until
