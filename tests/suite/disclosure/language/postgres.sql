CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE doc (id positive PRIMARY KEY, body jsonb, raw json, tags text[], nums int[], mail citext, mood mood, p pair,
  at timestamptz, span int4range, key uuid, bytes bytea, addr inet, ok bool, code char(4), "Mixed Case" text, twice int GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO doc VALUES
  (1, '{"a": {"b": [1, 2]}, "n": 5, "s": "x"}', '{"k": 1}', '{x,y}', '{1,2,3}', 'Ann@X.org', 'glad', (1, 'one'), '2026-03-01 10:00:00.123456+00',
   '[1,5)', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', '10.0.0.1', true, 'ab', 'M'),
  (2, '[{"x": 1}, {"x": 2}]', '[1]', '{}', NULL, 'ann@x.ORG', 'sad', NULL, '2026-12-31 23:59:59+00', '[4,9)', NULL, NULL, '10.1.0.0/16', false, NULL, NULL);
CREATE SCHEMA other;
CREATE TABLE other.emp (id int, note text);
INSERT INTO other.emp VALUES (7, 'elsewhere');
CREATE FUNCTION add_tax(amount numeric, rate numeric DEFAULT 0.2) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT amount * (1 + rate)';
CREATE FUNCTION staff(int) RETURNS TABLE (who varchar, pay int) STABLE LANGUAGE sql AS 'SELECT name, pay FROM emp WHERE dept_id = $1';
CREATE TABLE route (id int, stops pair[], words tsvector);
INSERT INTO route VALUES (1, ARRAY[(1, 'a'), (2, 'b')]::pair[], 'cat:1 dog:2');
-- queries
SELECT * FROM doc
SELECT "Mixed Case", DOC.ID, public.doc.id, other.emp.note FROM public.doc, other.emp
SELECT -2 ^ 2, 2 ^ 3 ^ 2, 1 + 2 || 'x', 5 & 3 | 8, 1 << 2 + 1, ~ 1 + 1, 5 # 1, |/ 16, @ -3, - 2::text::int
SELECT 'a' ~ 'a' = true, 1 = 1 IS TRUE, 1 ISNULL, NULL NOTNULL, 2 BETWEEN SYMMETRIC 3 AND 1, 1 IS DISTINCT FROM NULL, NOT 1 IN (2)
SELECT E'a\n\'b\\', $$it's$$, $q$a$$b$q$, 'a\', U&'d\0061t', B'101', X'1F', 1e3, .5, 9223372036854775808, TRUE
SELECT 1::int8, '1'::numeric(5, 2), 1::text, id::float, 'abc'::char, 'abc'::varchar(2), '1'::bit, CAST(1 AS double precision), 1::boolean, '{1}'::int[] FROM dept
SELECT date '2026-01-31' + interval '1 month', interval '90' day, interval '1-2' year to month, timestamp '2026-01-01 10:00' AT TIME ZONE 'Asia/Tokyo', time '10:00', '1 day'::interval
SELECT timestamp with time zone '2026-01-01 00:00+02', '2026-01-01 10:00:00.6'::timestamp(0), char 'abc', '10:00+01'::time with time zone
SELECT extract(year FROM hired), extract(epoch FROM hired), extract('dow' FROM hired), date_part('month', hired), date_trunc('quarter', hired), age(hired, '2000-01-01'), to_char(hired, 'FMMonth YYYY') FROM emp
SELECT make_interval(days => 3, hours := 2), make_date(2026, 1, 2), (date '2026-01-01', date '2026-02-01') OVERLAPS (date '2026-01-15', date '2026-03-01')
SELECT id FROM emp WHERE hired > now() - interval '100 years' AND hired < current_date AND hired <> 'today'
SELECT substring(name FROM 2 FOR 1), substring(name FROM '[a-z]+'), position('d' IN name), overlay(name PLACING 'zz' FROM 2 FOR 1), trim(LEADING 'A' FROM name), trim(BOTH FROM bio), trim(TRAILING FROM bio) FROM emp
SELECT name || '!' || pay, concat(name, pay), concat_ws('-', name, pay), format('%s/%L', name, pay), left(name, 1), lpad(name, 5, '*'), split_part(bio, ' ', 1), initcap(name), md5(name) FROM emp
SELECT id FROM emp WHERE name ILIKE 'b%' OR name ~* '^c' OR name SIMILAR TO 'D(i|o)' OR name ~~ 'A%' OR name !~ '.' OR name ^@ 'Z'
SELECT id FROM emp WHERE name LIKE ANY (ARRAY['A%', 'D%']) OR name NOT ILIKE ALL (ARRAY['a%', 'b%', 'd%'])
SELECT id FROM emp WHERE id = ANY (ARRAY[1, 2]) OR id = ANY ('{3}') OR pay < ALL (SELECT pay FROM emp WHERE id < 4) OR id > SOME (SELECT 4)
SELECT name FROM emp WHERE id < 5 ORDER BY name COLLATE "C" DESC
SELECT id FROM emp ORDER BY pay DESC NULLS LAST, id OFFSET 1 ROWS FETCH NEXT 2 ROWS ONLY
SELECT pay FROM emp WHERE pay < 80 ORDER BY pay DESC FETCH FIRST ROW WITH TIES
SELECT id FROM emp ORDER BY id LIMIT ALL OFFSET 3
SELECT id FROM emp ORDER BY id LIMIT (SELECT count(*) FROM dept)
SELECT DISTINCT ON (dept_id) dept_id, name FROM emp ORDER BY dept_id, pay DESC
SELECT DISTINCT ON (1) pay / 20 AS band, id FROM emp ORDER BY band, id
SELECT count(*) FILTER (WHERE pay > 60), string_agg(name, ',' ORDER BY id DESC), array_agg(DISTINCT pay ORDER BY pay), bool_or(pay > 80), stddev(pay), corr(pay, id) FROM emp
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY pay), percentile_disc(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY pay DESC), mode() WITHIN GROUP (ORDER BY pay), rank(70) WITHIN GROUP (ORDER BY pay) FROM emp
SELECT dept_id, pay, grouping(dept_id, pay), count(*) FROM emp GROUP BY ROLLUP (dept_id, pay)
SELECT dept_id, pay, count(*) FROM emp GROUP BY CUBE (dept_id, (pay, boss)), ()
SELECT dept_id, pay, count(*) FROM emp GROUP BY GROUPING SETS ((dept_id), pay, ())
SELECT dept_id, pay FROM emp GROUP BY (dept_id, pay)
SELECT id, sum(pay) OVER (ORDER BY pay GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES), count(*) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW) FROM emp
SELECT id, count(*) FILTER (WHERE pay > 60) OVER (ORDER BY hired RANGE BETWEEN interval '1 day' PRECEDING AND CURRENT ROW) FROM emp
SELECT d.name, top.name FROM dept d LEFT JOIN LATERAL (SELECT name FROM emp WHERE dept_id = d.id ORDER BY pay DESC LIMIT 1) top ON true
SELECT d.id, x.* FROM dept d, LATERAL (VALUES (d.id * 2, 'a')) AS x (twice)
SELECT a.id FROM emp a JOIN dept b JOIN badge c ON c.id = b.id ON a.dept_id = b.id
SELECT j.* FROM (emp JOIN badge USING (id, dept_id)) AS j
SELECT a, name FROM dept AS d (a)
SELECT * FROM (SELECT id, id, 1, 2 FROM dept) t
VALUES (1, 'a'), (2, NULL) ORDER BY 1 DESC
TABLE dept
SELECT id FROM emp WHERE id IN (VALUES (1), (3))
(SELECT id FROM emp ORDER BY id LIMIT 1) UNION ALL (SELECT id FROM emp ORDER BY id DESC LIMIT 1) ORDER BY id
((SELECT id FROM emp)) ORDER BY id LIMIT 2
SELECT pay FROM emp INTERSECT ALL SELECT 70 EXCEPT ALL (SELECT 1 UNION SELECT 2)
SELECT NULL UNION SELECT id FROM dept
SELECT '2026-01-01' UNION SELECT hired FROM emp
WITH a AS MATERIALIZED (SELECT * FROM emp), b AS NOT MATERIALIZED (SELECT * FROM a) SELECT count(*) FROM b
WITH RECURSIVE up (id, path) AS (SELECT id, ARRAY[id] FROM emp WHERE boss IS NULL UNION ALL SELECT e.id, path || e.id FROM emp e, up WHERE e.boss = up.id AND NOT e.id = ANY (path)) SELECT * FROM up
SELECT d, row_to_json(d), to_jsonb(d.*), (d).name FROM dept d
SELECT d.id, json_agg(e ORDER BY e.id), count(e), count(e.*), bool_and(e IS NULL) FROM dept d LEFT JOIN emp e ON e.dept_id = d.id GROUP BY d.id
SELECT json_agg(t) FROM (SELECT id, name AS "Who" FROM dept ORDER BY id) t
SELECT ROW(id, name), (id, name), ARRAY[[1, 2], [3, 4]], ARRAY(SELECT id FROM emp WHERE dept_id = dept.id ORDER BY id), EXISTS (SELECT 1) FROM dept
SELECT body -> 'a' -> 'b' ->> 0, body #>> '{a,b,1}', body @> '{"n": 5}', body ? 's', body ?| ARRAY['n'], body - 's', (body ->> 'n')::int + 1, body @? '$.n', body['a']['b'], raw ->> 'k' FROM doc
SELECT jsonb_build_object('id', id, 'tags', tags), jsonb_typeof(body), jsonb_path_query_array(body, '$[*].x'), jsonb_set(body, '{0}', '1'), jsonb_pretty(body) FROM doc
SELECT id, e ->> 'x', e.value FROM doc, jsonb_array_elements(body) e WHERE jsonb_typeof(body) = 'array' AND id = 2
SELECT * FROM jsonb_each('{"a": 1, "b": [2]}')
SELECT (json_each('{"a": 1}')).key
SELECT * FROM jsonb_to_recordset('[{"a": 1, "b": "x"}]') AS r (a int, b text)
SELECT tags[1], doc.nums[2:3], nums[:2], (nums)[1], cardinality(tags), nums && ARRAY[3], nums @> '{1}', 'x' = ANY (tags), array_to_string(tags, '|'), tags || 'z'::text FROM doc
SELECT id, tag, n FROM doc, unnest(tags) WITH ORDINALITY AS t (tag, n)
SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a']) AS t (x)
SELECT u FROM unnest(ARRAY[1, 2]) u
SELECT unnest(nums), generate_series(1, 2), regexp_matches('ab', '(.)', 'g') FROM doc
SELECT * FROM generate_series(1, 3)
SELECT g::date, count(e.id) FROM generate_series('2021-06-29'::date, '2021-07-01', interval '1 day') g LEFT JOIN emp e ON e.hired = g::date GROUP BY 1
SELECT * FROM generate_series(1, 2) WITH ORDINALITY, LATERAL regexp_split_to_table('a b', ' ') AS w, upper('x')
SELECT id FROM doc WHERE mail = 'ANN@x.org' AND mail LIKE 'ann%' AND mail IN ('ann@X.org', 'b') AND strpos(mail, 'ANN') = 1
SELECT count(DISTINCT mail), lower(max(mail)), bool_and(mail::text = 'ann@x.org'), 'A'::citext = 'a' FROM doc
SELECT id FROM doc WHERE mood > 'fine' OR mood = 'sad'::mood OR id = 3::positive ORDER BY mood
SELECT (p).a, (doc.p).b, p IS NULL, span @> 4, lower(span), span -|- '[5,6)', addr << '10.0.0.0/8', host(addr), encode(bytes, 'hex'), ok AND true, code || '|', key::text FROM doc
SELECT id FROM doc WHERE ok AND key = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11' AND at >= '2026-03-01' AND code = 'ab'
SELECT to_tsvector('english', bio) @@ to_tsquery('english', 'sure'), ts_rank(to_tsvector(bio), plainto_tsquery('sure')) FROM emp
SELECT greatest(pay, 60), least(pay, id), ceil(pay / 7.0), floor(-1.5), power(2, id), pg_catalog.abs(-1), mod(pay, 7), width_bucket(pay, 0, 100, 4) FROM emp
SELECT add_tax(budget), public.add_tax(budget, rate => 0.5), s.* FROM dept LEFT JOIN staff(id) s ON true
SELECT (SELECT name FROM dept LIMIT 1)::text, CASE WHEN true THEN 1 ELSE pay END, (CASE WHEN true THEN 1 END)::text, nullif(1, 2) FROM emp
SELECT id AS a_very_long_alias_that_goes_well_past_the_sixty_three_bytes_that_postgres_keeps FROM dept
@PostgresNewest SELECT 1_000, 0x1F, '[1]' IS JSON ARRAY, json_object('a': 1, 'b' VALUE 2), json_array(1, NULL NULL ON NULL), any_value(1), json_value('{"a": 1}', '$.a' RETURNING int)
@PostgresNewest SELECT * FROM (SELECT 1), JSON_TABLE('[{"a": 1}]', '$[*]' COLUMNS (n FOR ORDINALITY, a int PATH '$.a')) t
SELECT d.id, d.name, e.pay, count(*) FROM dept d JOIN emp e ON e.dept_id = d.id GROUP BY d.id, ROLLUP (e.pay)
SELECT d.id, d.name, d.budget, e.pay FROM dept d JOIN emp e ON e.dept_id = d.id GROUP BY GROUPING SETS ((d.id, e.pay, d.name), (d.id))
SELECT row_to_json(d), count(*) FROM dept d JOIN emp e ON e.dept_id = d.id GROUP BY d.id
SELECT doc.*, raw ->> 'k', count(*) FROM doc GROUP BY id
SELECT raw ->> 'k', count(*) FROM doc GROUP BY raw ->> 'k'
SELECT pg_typeof(id), pg_typeof(mood), pg_typeof(tags), pg_typeof(NULL), pg_typeof(1.0)::text = 'numeric' FROM doc
SELECT (d).*, ROW(d.*, 1) FROM dept d
SELECT (p).*, (doc.p).*, (jsonb_each('{"a": 1}')).* FROM doc
SELECT id, (VALUES (1)) FROM emp WHERE id = ANY (VALUES (1), (2)) OR name LIKE ANY (VALUES ('C%'), ('x'))
SELECT 1>-1, 1<>-1, 1>=+1, 2 BETWEEN ASYMMETRIC 1 AND 3, 1::float(10)
SELECT interval FROM (SELECT '1 day'::interval AS interval) t WHERE interval > interval '1 hour' ORDER BY interval DESC
SELECT id, t.* FROM doc LEFT JOIN LATERAL unnest(tags, nums) t (a, b) ON true
SELECT xpath('/a/text()', '<a>x</a>'), pg_size_bytes('1 kB'), hashtext('a')
VALUES (1), (2) ORDER BY -column1
SELECT (SELECT * FROM (SELECT 1 AS z) q), (SELECT 1)
SELECT CASE WHEN id IN (SELECT boss FROM emp) THEN 'boss' END, count(*) FROM emp GROUP BY CASE WHEN id IN (SELECT boss FROM emp) THEN 'boss' END
SELECT DISTINCT (SELECT name FROM dept WHERE id = dept_id) FROM emp ORDER BY (SELECT name FROM dept WHERE id = dept_id)
SELECT id, s.*, s.b FROM route, unnest(stops) AS s
SELECT u.* FROM route, unnest(stops, ARRAY[7]) WITH ORDINALITY AS u
SELECT w.*, x.lexeme FROM route, unnest(words) w, unnest(to_tsvector('simple', 'two words')) x
SELECT interval(2) '1 day 01:23:45.6789', '1 day 01:23:45.6789'::interval(1), '25 hours'::interval
SELECT d, count(*) OVER (ORDER BY d RANGE BETWEEN '1 day'::interval PRECEDING AND '2 days' FOLLOWING) FROM (VALUES (date '2020-01-01'), (date '2020-01-03'), (date '2020-01-04')) v(d)
SELECT sum(id) OVER (ORDER BY id RANGE '2' PRECEDING) FROM emp
