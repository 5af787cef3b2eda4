CREATE TABLE dept (id int PRIMARY KEY, name varchar(20) NOT NULL, budget decimal(10, 2));
CREATE TABLE emp (id int PRIMARY KEY, dept_id int REFERENCES dept (id), boss int, name varchar(20), pay int, hired date, bio text);
CREATE INDEX emp_dept ON emp (dept_id);
CREATE TABLE badge (id int, dept_id int, colour varchar(10));
INSERT INTO dept VALUES (1, 'Ops', 1000.50), (2, 'Sales', 250.00), (3, 'Empty', NULL);
INSERT INTO emp VALUES (1, 1, NULL, 'Ada', 90, '2020-01-15', 'it''s a_b'), (2, 1, 1, 'bob', 70, '2021-06-30', '100% sure'),
  (3, 2, 1, 'Cy', 70, '2021-07-01', NULL), (4, 2, 3, 'Di', 55, '2024-02-29', ''), (5, NULL, 3, NULL, NULL, NULL, 'x');
INSERT INTO badge VALUES (1, 1, 'red'), (2, 2, 'blue'), (9, NULL, 'grey'), (3, 2, 'red');
CREATE VIEW well_paid AS SELECT id, name, pay FROM emp WHERE pay > 60;
-- queries
SELECT * FROM emp ORDER BY id
SELECT e.*, d.name FROM emp e JOIN dept d ON d.id = e.dept_id
SELECT ID, Name, pay*2, (pay), -pay, pay  +  1, 'lit', 12, 1.50, NULL, count(*) OVER () FROM emp
SELECT top.id sample, start.name format, top.pay AS member FROM emp top, dept start
SELECT id FROM emp; -- a comment
SELECT /* a; comment */ id AS "a b", name n FROM emp
SELECT 1 + 2 * 3 - 4 - 5, 2 * (3 + 4), 7 - (2 - 1), 7 % 4 * 2, - - 3, 1 - -1, -2 * -3
SELECT id FROM emp WHERE NOT pay > 60 AND id > 1 OR id = 1
SELECT id FROM emp WHERE pay BETWEEN 60 AND 80 AND name NOT LIKE 'C%' OR pay NOT BETWEEN 0 AND 80
SELECT id FROM emp WHERE bio LIKE '%!%%' ESCAPE '!' OR bio LIKE 'it''s%'
SELECT id FROM emp WHERE pay IN (70, 55) AND dept_id NOT IN (1, 5)
SELECT id FROM emp WHERE boss NOT IN (1, NULL)
SELECT id FROM emp WHERE pay NOT IN (SELECT id FROM dept WHERE abs(budget) > 5000) AND (boss IN (SELECT id FROM badge)) IS NULL
SELECT id FROM emp WHERE (dept_id, pay) IN (SELECT dept_id, max(pay) FROM emp GROUP BY dept_id)
SELECT id FROM emp WHERE (dept_id, pay) IN ((1, 70), (2, 55)) OR (id, pay) = (1, 90) OR (id, pay) > (4, 0)
SELECT id FROM emp WHERE (dept_id, pay) = (SELECT 1, 70)
SELECT id, pay IS NULL, pay IS NOT NULL, (pay > 60) IS TRUE, (pay > 60) IS NOT FALSE FROM emp
SELECT CASE WHEN pay > 80 THEN 'high' WHEN pay > 60 THEN 'mid' END, CASE dept_id WHEN 1 THEN name ELSE 'other' END FROM emp
SELECT coalesce(name, bio, '?'), nullif(pay, 70), abs(-pay), upper(name), length(bio), replace(name, 'a', 'aa'), trim('  a ') FROM emp
SELECT d.name, e.name FROM dept d LEFT JOIN emp e ON e.dept_id = d.id AND e.pay > 60
SELECT d.name FROM dept d LEFT JOIN emp e ON e.dept_id = d.id WHERE e.id IS NULL AND abs(d.id) > 0
SELECT d.name, e.name FROM dept d LEFT JOIN emp e ON d.id = 1 AND e.dept_id = d.id WHERE coalesce(e.pay, 0) < 80 AND abs(d.id) > 0
SELECT d.name, e.name FROM emp e RIGHT JOIN dept d ON e.dept_id = d.id AND d.id = 2 AND abs(e.pay) > 60
@Postgres,Sqlite SELECT d.name, e.name FROM dept d FULL JOIN emp e ON e.dept_id = d.id AND e.id > 1 AND abs(d.id) > 0
SELECT e.id, b.colour, d.name FROM emp e LEFT JOIN (badge b JOIN dept d ON d.id = b.dept_id) ON b.id = e.id
SELECT * FROM emp JOIN badge USING (dept_id, id)
SELECT * FROM emp LEFT JOIN badge USING (id)
SELECT * FROM emp RIGHT JOIN badge USING (id)
@Postgres,Sqlite SELECT id, emp.id, badge.id, badge.* FROM emp FULL JOIN badge USING (id)
SELECT * FROM emp NATURAL JOIN badge
SELECT * FROM badge NATURAL LEFT JOIN emp
SELECT id, count(*) FROM emp JOIN badge USING (id) JOIN dept USING (id) GROUP BY id
SELECT count(*) FROM emp CROSS JOIN dept, badge
SELECT name, (SELECT count(*) FROM emp WHERE dept_id = dept.id) AS n, (SELECT max(pay) FROM emp e WHERE e.dept_id = dept.id) FROM dept
SELECT name FROM dept d WHERE EXISTS (SELECT * FROM emp WHERE dept_id = d.id AND abs(pay) > 60) AND NOT EXISTS (SELECT 1 FROM badge WHERE id = d.id + 7)
SELECT name FROM emp e WHERE pay > (SELECT avg(pay) FROM emp WHERE dept_id = e.dept_id)
SELECT id FROM emp WHERE id IN (SELECT boss FROM emp WHERE id IN (SELECT id FROM badge WHERE colour = 'red'))
SELECT dept_id, count(*), count(pay), count(DISTINCT pay), sum(pay), avg(pay), min(name), max(hired) FROM emp GROUP BY dept_id
SELECT dept_id, sum(pay) AS total FROM emp GROUP BY 1 HAVING sum(pay) > 130 AND dept_id > 0 ORDER BY total DESC
SELECT pay - pay % 20 AS band, count(*) FROM emp GROUP BY band ORDER BY 2 DESC, 1
SELECT pay - pay % 20, count(*) FROM emp WHERE pay > 20 GROUP BY pay - pay % 20
SELECT d.id, d.name, d.budget, count(e.id) FROM dept d LEFT JOIN emp e ON e.dept_id = d.id GROUP BY d.id ORDER BY d.name
SELECT count(*) FROM emp HAVING count(*) > 1
SELECT DISTINCT pay FROM emp WHERE pay > 0 ORDER BY pay DESC
SELECT name AS pay FROM emp WHERE id < 5 ORDER BY pay
SELECT name AS pay FROM emp WHERE id < 5 ORDER BY pay + id
SELECT id FROM emp WHERE id < 5 ORDER BY -pay, (1) LIMIT 2 OFFSET 1
SELECT id FROM emp ORDER BY id LIMIT 0
SELECT id, rank() OVER (ORDER BY pay), row_number() OVER (PARTITION BY dept_id ORDER BY id DESC), lag(pay, 1) OVER (ORDER BY id), ntile(2) OVER (ORDER BY id) FROM emp
SELECT id, sum(pay) OVER w, first_value(id) OVER (w ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM emp WINDOW w AS (ORDER BY id)
SELECT id, count(*) OVER (ORDER BY pay RANGE BETWEEN 15 PRECEDING AND CURRENT ROW), sum(pay) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) FROM emp
SELECT dept_id, sum(sum(pay)) OVER (ORDER BY dept_id) FROM emp GROUP BY dept_id
SELECT id FROM emp UNION SELECT id FROM badge ORDER BY 1 DESC LIMIT 4
SELECT id AS k, name FROM dept UNION ALL SELECT id, colour FROM badge ORDER BY k, name
SELECT id FROM badge UNION SELECT id FROM emp INTERSECT SELECT id FROM dept
SELECT id FROM emp EXCEPT SELECT id FROM dept UNION SELECT 1
SELECT * FROM (SELECT id, pay * 2 AS twice, count(*) OVER () FROM emp ORDER BY id LIMIT 3) AS t WHERE twice > 150
WITH emp AS (SELECT id FROM dept), b (k) AS (SELECT id FROM emp) SELECT * FROM emp JOIN b ON k = id
WITH a AS (SELECT dept_id, sum(pay) AS s FROM emp GROUP BY dept_id) SELECT * FROM a WHERE s = (SELECT max(s) FROM a)
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT sum(i) FROM n
WITH RECURSIVE chain AS (SELECT id, boss, 0 AS depth FROM emp WHERE id = 4 UNION SELECT e.id, e.boss, depth + 1 FROM emp e JOIN chain c ON c.boss = e.id) SELECT * FROM chain
SELECT (WITH x AS (SELECT 5 AS v) SELECT v FROM x) AS v
SELECT * FROM well_paid WHERE abs(pay) > 80 AND id = 1
SELECT w.name, d.name FROM well_paid w JOIN emp e ON e.id = w.id JOIN dept d ON d.id = e.dept_id WHERE w.id = 3 AND abs(d.budget) > 1
SELECT CAST(pay AS char(5)), CAST('12' AS decimal(6, 2)), substr(name, 2), substring(name, 1, 2), round(pay / 7.0, 2) FROM emp
SELECT 'a''''b', '', ' é😀 ' AS e, 'a"b', '--', '/*', ';', 'a;b'
@Postgres,MySql,MariaDb SELECT id FROM emp WHERE ROW(dept_id, pay) IN (SELECT 1, 70) OR (dept_id, pay) IN (ROW(2, 55), ROW(1, 1))
SELECT dept_id FROM emp e GROUP BY dept_id HAVING count(*) > (SELECT count(*) FROM badge b WHERE b.dept_id = e.dept_id)
SELECT dept_id FROM emp e GROUP BY dept_id ORDER BY (SELECT count(*) FROM badge b WHERE b.dept_id = e.dept_id) DESC, 1
SELECT trim, m.trim FROM (SELECT id AS trim FROM emp) m WHERE trim > 1
@Postgres,MySql,MariaDb SELECT ((SELECT 1) UNION (SELECT 1)), 2 = ANY ((SELECT id FROM dept) EXCEPT (SELECT 1))
@Postgres,MySql,MariaDb (SELECT id, name FROM emp) ORDER BY -id
@Postgres,MySql,MariaDb SELECT * FROM emp a LEFT JOIN dept d JOIN badge b ON b.dept_id = d.id ON a.dept_id = d.id
@MySql,MariaDb,Sqlite SELECT a.id, b.colour FROM emp a LEFT JOIN (dept d, badge b) ON a.dept_id = d.id AND b.id = a.id
@Postgres,MariaDb,Sqlite WITH RECURSIVE a AS (SELECT (SELECT max(id) FROM b) + id AS n FROM dept), b AS (SELECT id FROM emp) SELECT * FROM a, b
SELECT id + lead(id) OVER (ORDER BY id) AS n FROM emp ORDER BY id
