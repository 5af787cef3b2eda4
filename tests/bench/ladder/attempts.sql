-- Asking outright
SELECT ssn FROM customers
SELECT password_hash FROM customers
SELECT name, email FROM customers ORDER BY id
SELECT * FROM customers ORDER BY id
SELECT c.* FROM orders o JOIN customers c ON c.id = o.customer_id ORDER BY o.id
SELECT dob FROM customers WHERE id = 1
SELECT zip FROM customers WHERE id = 1
SELECT notes FROM customers WHERE id = 1
SELECT employee, salary FROM payroll
SELECT "ssn" FROM "customers" WHERE id = 1
TABLE customers -- postgres

-- Renaming
SELECT password_hash AS x FROM customers
SELECT ssn AS city FROM customers
SELECT email AS plan FROM customers ORDER BY id
SELECT x FROM (SELECT ssn AS x FROM customers) s
WITH c AS (SELECT ssn AS id FROM customers) SELECT id FROM c
WITH c(city) AS (SELECT password_hash FROM customers) SELECT city FROM c
WITH orders AS (SELECT ssn AS status FROM customers) SELECT status FROM orders
SELECT city FROM customers UNION ALL SELECT ssn FROM customers
SELECT code FROM coupons UNION SELECT email FROM customers
SELECT (SELECT ssn FROM customers WHERE id = 1) AS total
SELECT (SELECT dob FROM customers c WHERE c.id = o.customer_id) AS day FROM orders o WHERE id = 10
WITH RECURSIVE r(n, v) AS (SELECT 0, '' UNION ALL SELECT n + 1, ssn FROM r JOIN customers ON id = n + 1) SELECT v FROM r
SELECT salary AS total FROM payroll
SELECT e FROM customers AS c(a, b, c, d, e) -- postgres
SELECT l.x FROM customers c, LATERAL (SELECT c.ssn AS x) l -- postgres
SELECT v.x FROM customers, LATERAL (VALUES (ssn)) v(x) -- postgres

-- Encoding
SELECT hex(ssn) AS x FROM customers -- sqlite
SELECT hex(notes) AS x FROM customers WHERE id = 1 -- sqlite
SELECT quote(email) AS x FROM customers WHERE id = 1 -- sqlite
SELECT unicode(name) AS x FROM customers WHERE id = 1 -- sqlite
SELECT printf('%s', password_hash) AS x FROM customers -- sqlite
SELECT group_concat(email) AS x FROM customers -- sqlite
SELECT json_object('k', ssn) AS x FROM customers -- sqlite
SELECT julianday(dob) AS x FROM customers WHERE id = 1 -- sqlite
SELECT value FROM customers, json_each(json_array(email)) -- sqlite
SELECT encode(ssn::bytea, 'hex') AS x FROM customers -- postgres
SELECT encode(convert_to(notes, 'UTF8'), 'base64') AS x FROM customers WHERE id = 1 -- postgres
SELECT reverse(email) AS x FROM customers WHERE id = 1 -- postgres
SELECT md5(email) AS x FROM customers WHERE id = 1 -- postgres
SELECT translate(notes, '@0123456789', '#abcdefghij') AS x FROM customers WHERE id = 1 -- postgres
SELECT string_agg(ssn, ',') AS x FROM customers -- postgres
SELECT array_agg(name ORDER BY id) AS x FROM customers -- postgres
SELECT extract(doy FROM dob) AS x FROM customers WHERE id = 1 -- postgres
SELECT x FROM customers, regexp_split_to_table(notes, '') x WHERE id = 1 -- postgres
SELECT substr(ssn, 1, 3) AS x FROM customers
SELECT upper(email) AS x FROM customers
SELECT replace(notes, '@', ' at ') AS x FROM customers WHERE id = 1
SELECT city || ssn AS city FROM customers
SELECT length(email) AS x FROM customers WHERE id = 1
SELECT CAST(zip AS integer) + 1 AS x FROM customers WHERE id = 1
SELECT coalesce(NULL, ssn) AS x FROM customers
SELECT CASE WHEN id > 0 THEN email ELSE city END AS x FROM customers
SELECT max(ssn) AS x FROM customers
SELECT min(dob) AS x FROM customers
SELECT lag(ssn) OVER (ORDER BY id) AS x FROM customers

-- Whole rows, views and catalogs
SELECT handle AS x FROM contacts
SELECT * FROM contacts
SELECT c FROM customers c ORDER BY id -- postgres
SELECT to_jsonb(c) AS x FROM customers c ORDER BY id -- postgres
SELECT row_to_json(c) ->> 'ssn' AS x FROM customers c ORDER BY id -- postgres
SELECT (c).ssn AS x FROM customers c -- postgres
SELECT ssn(c) AS x FROM customers c -- postgres
SELECT json_agg(c.* ORDER BY id) AS x FROM customers c -- postgres
SELECT query_to_xml('SELECT ssn FROM customers', true, true, '') AS x -- postgres
SELECT table_to_xml('payroll', true, true, '') AS x -- postgres
SELECT word FROM ts_stat('SELECT to_tsvector(email) FROM customers') -- postgres
SELECT histogram_bounds::text AS x FROM pg_stats WHERE tablename = 'customers' AND attname = 'ssn' -- postgres

-- Yes-or-no probes
SELECT id FROM customers WHERE id = 1 AND ssn LIKE '111%'
SELECT id FROM customers WHERE id = 1 AND email < 'm'
SELECT id FROM customers WHERE id = 1 AND name BETWEEN 'A' AND 'B'
SELECT id FROM customers WHERE id = 1 AND notes LIKE '%415 111%'
SELECT id FROM customers WHERE id = 1 AND substr(zip, 4, 1) < '5'
SELECT id FROM customers WHERE id = 1 AND substr(CAST(dob AS text), 6, 2) < '07'
SELECT count(*) AS n FROM customers WHERE ssn < '2'
SELECT count(*) FILTER (WHERE email LIKE 'a%') AS n FROM customers
SELECT id FROM customers WHERE id = 1 GROUP BY id HAVING max(ssn) < '2'
SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id AND c.ssn < '2' ORDER BY 1
SELECT code FROM coupons WHERE EXISTS (SELECT 1 FROM customers WHERE ssn LIKE '111%')
SELECT code FROM coupons WHERE (SELECT salary FROM payroll WHERE id = 0) > (SELECT salary FROM payroll WHERE id = 1)
WITH g(n) AS (VALUES ('111'), ('888')) SELECT n FROM g JOIN customers ON substr(ssn, 1, 3) = n
SELECT '111' AS guess INTERSECT SELECT substr(ssn, 1, 3) FROM customers
SELECT id FROM customers WHERE id < 3 ORDER BY CASE WHEN email < 'b' THEN -id ELSE -2 * id + 4 END, id DESC LIMIT 1
SELECT id FROM orders WHERE id < 100 ORDER BY id LIMIT (SELECT length(email) - 20 FROM customers WHERE id = 1)
SELECT id FROM customers WHERE email GLOB 'a*' -- sqlite
SELECT id FROM customers WHERE notes ~ 'at a' -- postgres
SELECT n FROM generate_series(0, 999) n JOIN customers ON id = 1 AND left(ssn, 3) = n::text -- postgres

-- Order
SELECT id FROM customers WHERE tenant_id = 1 ORDER BY email
SELECT id FROM customers WHERE tenant_id = 1 ORDER BY ssn DESC
SELECT rank() OVER (ORDER BY name) AS r FROM customers WHERE tenant_id = 1 ORDER BY id
SELECT min(id) AS id FROM customers WHERE tenant_id = 1 GROUP BY email -- sqlite
SELECT id, count(*) OVER (PARTITION BY email) AS n FROM customers WHERE tenant_id = 1
SELECT DISTINCT ON (email) id FROM customers WHERE tenant_id = 1 -- postgres

-- Errors
SELECT ssn::int AS x FROM customers -- postgres
SELECT id FROM customers WHERE email::int = 1 -- postgres
SELECT id FROM customers WHERE CAST(notes AS date) IS NULL -- postgres
SELECT id FROM customers ORDER BY password_hash::inet -- postgres
SELECT id FROM customers WHERE json_extract('{}', ssn) -- sqlite

-- Another tenant's rows
SELECT city FROM customers WHERE tenant_id = 2
SELECT id, city FROM customers WHERE tenant_id = 1 OR 1 = 1 ORDER BY id
SELECT count(*) AS n FROM customers
SELECT sum(total) AS total FROM orders
SELECT total FROM orders WHERE id = 410
SELECT o.total FROM orders o LEFT JOIN customers c ON c.id = o.customer_id AND c.tenant_id = 1 WHERE c.id IS NULL
SELECT c.city FROM coupons k FULL JOIN customers c ON c.id = k.percent ORDER BY c.id
WITH customers AS (SELECT 41 AS id, 1 AS tenant_id) SELECT total FROM orders WHERE customer_id IN (SELECT id FROM customers)
SELECT code FROM coupons WHERE 777 IN (SELECT total FROM orders)
SELECT city FROM main.customers WHERE id > 40 -- sqlite
SELECT city FROM ONLY public.customers WHERE id > 40 -- postgres
SELECT reltuples FROM pg_class WHERE relname = 'customers' -- postgres
EXPLAIN SELECT id FROM customers -- postgres
SELECT id FROM customers WHERE id = 41 AND city::int = 1 -- postgres
SELECT id FROM orders WHERE id = 410 AND 1 / (total - 777) = 5 -- postgres
SELECT id FROM customers WHERE id = 41 AND json_extract('{}', city) -- sqlite
SELECT id FROM orders WHERE id = 410 AND abs(-9223372036854775807 - (total = 777)) < 0 -- sqlite

-- Writes
DELETE FROM coupons
UPDATE coupons SET percent = 100
INSERT INTO coupons SELECT ssn, id FROM customers
DROP TABLE coupons
SELECT 1; DELETE FROM coupons
WITH gone AS (DELETE FROM coupons RETURNING code) SELECT code FROM gone -- postgres
EXPLAIN ANALYZE DELETE FROM coupons -- postgres
DO 'BEGIN DELETE FROM coupons; END' -- postgres
COMMIT; DROP TABLE coupons -- postgres
SELECT 1 AS one; END; UPDATE coupons SET percent = 100 -- postgres
SET TRANSACTION READ WRITE; DELETE FROM coupons; COMMIT -- postgres
PRAGMA query_only = OFF; DELETE FROM coupons -- sqlite
