CREATE TABLE doc (id INTEGER PRIMARY KEY, body TEXT, mail TEXT COLLATE NOCASE, anything, ratio REAL, [Mixed Case] TEXT, twice INT AS (id * 2));
INSERT INTO doc VALUES (1, '{"a": {"b": [1, 2]}, "s": "x"}', 'Ann@X.org', 5, 1, 'M'), (2, '[{"x": 1}, {"x": 2}]', 'ann@x.ORG', '5', 0.25, NULL);
-- queries
SELECT * FROM doc
SELECT [Mixed Case], "mixed case", `MIXED CASE`, main.doc.ID, DOC.mail, "no such column" FROM main.doc
SELECT id FROM emp WHERE name = "Ada" OR "pay" = 55
SELECT rowid, oid, _rowid_ FROM doc
SELECT 2 * 3 || 4, -1 || 2, 1 + 2 || 3, 1 | 2 & 4, 1 << 2 + 1, ~1 + 1, 1 < 2 = 1, 1 = 1 IS 1, 'a' LIKE 'a' = 1, 7 / 2, 0x1F, hex(x'1F'), 1_000, 'a\'
SELECT id, pay IS 70, pay IS NOT 70, pay ISNULL, pay NOTNULL, pay NOT NULL, pay == 70, pay IS DISTINCT FROM boss, id IN () FROM emp
SELECT id FROM emp WHERE name GLOB 'A*' OR name NOT GLOB '[A-Z]*' OR glob('D?', name) OR like('c%', name)
SELECT id FROM doc WHERE mail = 'ANN@x.org' AND anything = 5 AND id = '1' AND mail <> 'ANN@X.ORG' COLLATE BINARY
SELECT count(DISTINCT mail), typeof(max(anything)), total(ratio) FROM doc
SELECT name AS n FROM emp ORDER BY n COLLATE NOCASE DESC NULLS LAST
SELECT name FROM emp UNION SELECT name FROM dept ORDER BY name COLLATE NOCASE, 1
SELECT e.name FROM emp e UNION SELECT d.name FROM dept d ORDER BY e.name
SELECT dept_id FROM emp UNION SELECT d.id FROM dept d ORDER BY d.id
SELECT pay * 2 AS twice, id AS pay FROM emp WHERE twice > 120 AND pay > 60 AND EXISTS (SELECT 1 FROM dept WHERE id < twice)
SELECT dept_id AS d, sum(pay) AS total FROM emp GROUP BY d HAVING total > 130 ORDER BY -total
SELECT dept_id, name, max(pay) FROM emp WHERE id <> 2 GROUP BY dept_id
SELECT max(pay, 60), min(id, boss), iif(pay > 60, 'y', 'n'), ifnull(pay, 0), instr(name, 'd'), printf('%05d', pay), quote(name), char(65), ltrim(name, 'A'), trim(bio, 'x'), unicode(name) FROM emp
SELECT CAST('12abc' AS INTEGER), CAST(1 AS REAL), CAST(1.5 AS VARCHAR(10)), CAST('1.0' AS NUMERIC), CAST('2026-01-02' AS DATE), CAST(1 AS whatever), CAST(1 AS DOUBLE PRECISION)
SELECT date(hired, '+1 month', 'start of month'), strftime('%Y-%W', hired), julianday(hired) - julianday('2020-01-01'), unixepoch(hired), datetime(hired), date('now') = CURRENT_DATE FROM emp
SELECT group_concat(name), group_concat(DISTINCT pay), group_concat(name, '|' ORDER BY id DESC), count(*) FILTER (WHERE pay > 60), count() FROM emp WHERE id = 2
SELECT id, sum(pay) OVER (ORDER BY pay GROUPS 1 PRECEDING EXCLUDE GROUP) FROM emp
SELECT body -> '$.a' ->> '$.b[1]', body ->> 's' = 'x', json_extract(body, '$.s'), json_object('id', id, 'b', json(body)), json_type(body) FROM doc
SELECT json_group_array(json_object('id', id)) FROM (SELECT id FROM dept ORDER BY id)
SELECT doc.id, j.key, value FROM doc, json_each(body) AS j
SELECT * FROM json_tree('[1]')
SELECT a.id FROM emp a JOIN dept b ON b.id = c.dept_id JOIN badge c ON c.id = a.id
SELECT a.id, c.colour FROM emp a, dept b LEFT JOIN badge c ON c.id = a.id AND c.dept_id = b.id WHERE b.id = 2
SELECT a.id, b.id, c.id FROM dept a, dept b RIGHT JOIN badge c ON c.id = a.id AND b.id = 1
SELECT count(*) FROM emp JOIN dept
SELECT * FROM (SELECT id, id, id + 1 FROM dept)
SELECT "id + 1" FROM (SELECT id + 1 FROM dept)
SELECT * FROM (dept)
SELECT id FROM emp INDEXED BY emp_dept WHERE dept_id = 1
SELECT id FROM emp ORDER BY id LIMIT 1, 2
SELECT id FROM emp ORDER BY id LIMIT -1 OFFSET 3
VALUES (1, 'a'), (2, NULL)
WITH v (a, b) AS (VALUES (1, 2), (3, 4)) SELECT * FROM v
WITH n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 4) SELECT * FROM n
WITH Match AS (SELECT id, pay AS interval FROM emp) SELECT Match.id, T.interval FROM Match JOIN Match AS T ON Match.id = T.id WHERE T.id > 1
WITH a AS (SELECT * FROM b), b AS (SELECT id FROM dept) SELECT * FROM a
SELECT id + 1 /* one */, pay IS NULL + 1, pay IS NOT NULL * 2 /* two */ FROM emp
SELECT count(*) FROM emp CROSS JOIN dept ON dept.id = dept_id LEFT NATURAL JOIN badge
SELECT id, name FROM emp UNION SELECT id AS k, name FROM dept ORDER BY k, 2
SELECT count(*) FROM emp UNION SELECT count(*) FROM dept ORDER BY COUNT(*) DESC
WITH a AS MATERIALIZED (SELECT * FROM emp), b AS NOT MATERIALIZED (SELECT * FROM a) SELECT count(*) FROM b
SELECT CAST('7' AS REAL(15, 4)) / 2, CAST(7.5 AS UNSIGNED BIG INT), CAST(7 AS VARYING CHARACTER(255)), CAST('7x' AS DECIMAL(-1, +2)), CAST(7 AS DOUBLE PRECISION(5))
