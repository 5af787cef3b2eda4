-- The 100 rows of 8 columns on which the cost of a reply in tokens is measured. For SQLite.
CREATE TABLE orders AS
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100)
SELECT
    10000 + n AS id,
    n * 7919 % 5000 AS customer_id,
    'SKU-' || (n * 104729 % 100000) AS sku,
    CASE n % 3 WHEN 0 THEN 'Oak dining table' WHEN 1 THEN 'Linen curtains, pair' ELSE 'Cast iron pan' END AS product,
    1 + n % 5 AS quantity,
    n * 3571 % 90000 / 100.0 AS total,
    CASE n % 4 WHEN 0 THEN 'returned' WHEN 1 THEN 'shipped' ELSE 'delivered' END AS status,
    datetime('2026-01-01', (n * 86413) || ' seconds') AS placed_at
FROM numbers;
