CREATE TABLE doc (id int unsigned PRIMARY KEY, body json, size enum('small', 'large'), at datetime(6), ratio float, `Mixed Case` text,
  twice int AS (id * 2), secret int INVISIBLE DEFAULT 4);
INSERT INTO doc (id, body, size, at, ratio, `Mixed Case`) VALUES
  (1, '{"a": {"b": [1, 2]}, "s": "x"}', 'large', '2026-03-01 10:00:00.123456', 0.1, 'M'), (2, '[{"x": 1}, {"x": 2}]', 'small', NULL, NULL, NULL);
CREATE FUNCTION add_tax(amount decimal(10, 2)) RETURNS decimal(10, 2) DETERMINISTIC NO SQL RETURN amount * 1.2;
-- queries
SELECT * FROM doc
SELECT `Mixed Case`, `mixed case`, doc.ID, secret, "text", 'a' "b" AS ab, N'c', _utf8mb4'd' AS d FROM doc # a comment
SELECT 7 DIV 2 * 2, 7 MOD 4 + 1, MOD(7, 4), 2 ^ 3 * 2, 1 | 2 & 4, 1 << 2 + 1, 1 << 1 & 2, -2 ^ 1, ~0 >> 62, 1 / 3, 5--1
SELECT 1 XOR 1 AND 0, 0 = 0 XOR 1, !0 + 1, NOT 0 + 1, 1 && 0, 2 = 2 IN (1), 1 = 'a' LIKE 'a', NULL <=> NULL, 1 = 1 IS NULL, 3 > 2 > 1
SELECT 'a\'b\\c\nd', 'a\%b', "a""b", 'a\0b' = 'a', 1e3, 1., TRUE, 0x41 + 0, X'41' = 'A', b'1' + 0
SELECT BINARY name = 'ada', name = 'ada', name COLLATE utf8mb4_bin = 'ada', CONVERT(name USING latin1), CONVERT(pay, CHAR), CAST(pay AS SIGNED), CAST(-1 AS UNSIGNED), CAST('2026-01-02 03:04' AS DATE) FROM emp
SELECT id FROM emp WHERE name REGEXP '^[ab]' OR name NOT RLIKE '.' OR name SOUNDS LIKE 'Dee' OR bio LIKE '100\%%'
SELECT hired + INTERVAL 1 MONTH, INTERVAL id DAY + hired, DATE_SUB(hired, INTERVAL '1-2' YEAR_MONTH), ADDDATE(hired, 3), hired - INTERVAL pay * 2 HOUR, DATE '2026-01-02' FROM emp
SELECT TIMESTAMPDIFF(MONTH, hired, '2026-01-01'), TIMESTAMPADD(week, 1, hired), DATEDIFF(hired, '2020-01-01'), EXTRACT(YEAR_MONTH FROM hired), EXTRACT(quarter FROM hired), DATE_FORMAT(hired, '%W %e'), YEAR(hired), LAST_DAY(hired), DATE(hired) FROM emp
SELECT STR_TO_DATE('02.01.2026', GET_FORMAT(DATE, 'EUR')), UNIX_TIMESTAMP('2026-01-01'), FROM_UNIXTIME(86400), TIME('2026-01-01 10:11:12'), CURDATE() = CURRENT_DATE
SELECT id FROM emp WHERE hired > NOW() - INTERVAL 100 YEAR
SELECT IF(pay > 60, 'y', 'n'), IFNULL(pay, 0), ISNULL(pay), GREATEST(pay, 60), FIELD(name, 'Cy', 'Di'), ELT(id, 'a', 'b'), CEIL(pay / 7), FLOOR(pay / 7), TRUNCATE(pay / 7, 1), FORMAT(pay * 1000, 1) FROM emp
SELECT CONCAT(name, pay), CONCAT_WS('-', name, pay), LEFT(name, 1), SUBSTRING_INDEX(bio, ' ', 1), SUBSTRING(name FROM 2 FOR 1), POSITION('d' IN name), LOCATE('d', name), TRIM(LEADING 'A' FROM name), INSERT(name, 1, 1, 'z'), REPEAT('a', id) FROM emp
SELECT dept_id, GROUP_CONCAT(DISTINCT name ORDER BY name DESC SEPARATOR '; '), GROUP_CONCAT(id, ':', pay ORDER BY 1), COUNT(DISTINCT pay, boss), BIT_OR(id), STD(pay) FROM emp GROUP BY dept_id
SELECT dept_id, pay, COUNT(*) FROM emp GROUP BY dept_id, pay WITH ROLLUP
@MySql SELECT dept_id, GROUPING(dept_id), ANY_VALUE(dept_id), COUNT(*) FROM emp GROUP BY dept_id WITH ROLLUP
SELECT dept_id AS d, SUM(pay) AS pay FROM emp GROUP BY d HAVING pay > 130 AND SUM(pay) > 0 AND d > 0
@MySql SELECT pay + 1 AS more, COUNT(*) AS n FROM emp GROUP BY more HAVING more > 60 ORDER BY n * -1, more
SELECT id, pay * 2 AS twice FROM emp HAVING twice > 120 ORDER BY twice + id
SELECT e.id FROM emp e JOIN dept d ON d.id = e.dept_id GROUP BY id ORDER BY id
SELECT id FROM emp ORDER BY id LIMIT 1, 2
SELECT id FROM emp ORDER BY NULL, id
SELECT 1 FROM DUAL WHERE 1
SELECT DISTINCTROW dept_id FROM emp USE INDEX (emp_dept)
SELECT STRAIGHT_JOIN SQL_NO_CACHE e.id + 0 FROM emp e STRAIGHT_JOIN dept d ON d.id = e.dept_id
SELECT a.id FROM emp a JOIN dept b JOIN badge c ON c.id = a.id AND b.id = c.dept_id
SELECT a.id FROM emp a CROSS JOIN dept b ON a.dept_id = b.id
SELECT * FROM emp NATURAL RIGHT JOIN badge
SELECT * FROM emp JOIN badge USING (dept_id, id) ORDER BY id
SELECT id FROM emp WHERE pay > ALL (SELECT pay FROM emp WHERE id IN (2, 4)) OR id = ANY (SELECT 5)
(SELECT id FROM emp ORDER BY id LIMIT 1) UNION (SELECT id FROM emp ORDER BY id DESC LIMIT 1) ORDER BY id
SELECT a.ID, b.ID, c.ID, w.NAME FROM (SELECT id FROM dept) a, (SELECT id FROM dept LIMIT 5) b, (SELECT DISTINCT id FROM dept) c, well_paid w
SELECT `count(*)` FROM (SELECT count(*) FROM emp) t
SELECT JSON_EXTRACT(body, '$.a.b[1]'), JSON_UNQUOTE(JSON_EXTRACT(body, '$.s')), JSON_LENGTH(body), JSON_CONTAINS(body, '"x"', '$.s'), JSON_OBJECT('id', id), JSON_VALUE(body, '$.s') FROM doc
@MySql SELECT body -> '$.a', body ->> '$.s' = 'x', 1 MEMBER OF (body -> '$.a.b'), CAST('[1]' AS JSON) FROM doc
SELECT id, t.* FROM doc, JSON_TABLE(body, '$[*]' COLUMNS (n FOR ORDINALITY, x int PATH '$.x' DEFAULT '0' ON EMPTY, y varchar(5) PATH '$.y')) AS t
@MySql SELECT d.name, top.name FROM dept d, LATERAL (SELECT name FROM emp WHERE dept_id = d.id ORDER BY pay DESC LIMIT 1) top
@MySql SELECT * FROM (VALUES ROW(1, 'a'), ROW(2, 'b')) AS v (n, s)
@MySql VALUES ROW(1, 2)
@MySql TABLE dept
SELECT id, size + 0, ratio, ratio * 2, at, `Mixed Case` FROM doc WHERE size = 'large' OR size = 1 ORDER BY size
SELECT add_tax(budget) FROM dept
SELECT CAST(name AS CHAR(2) CHARACTER SET latin1), CONVERT(name, CHAR CHARACTER SET utf8mb4), CAST(pay AS UNSIGNED INT), CHAR(77, 121 USING utf8mb4) FROM emp
SELECT INTERVAL(pay, 60, 80) + 1, hired + INTERVAL (id) * 2 DAY, 0b11 + 0, UTC_DATE = UTC_DATE(), TRIM(LEADING FROM ' a '), TRIM(BOTH FROM ' a ') FROM emp
SELECT 'C:\apps\files\\a', _utf8mb4'x', JSON_OBJECT(), JSON_ARRAY() FROM emp
SELECT pay * 2 AS twice, (SELECT twice + 1), id AS k, (SELECT count(*) FROM dept WHERE id <= k) FROM emp
@MariaDb SELECT dept_id, sum(pay) AS total, rank() OVER (ORDER BY total DESC) FROM emp GROUP BY dept_id
@MariaDb SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY pay) OVER (), id + 1 FROM emp
SELECT e.name FROM emp e JOIN dept d ON d.id = e.dept_id GROUP BY e.name HAVING name > 'B'
SELECT id, name FROM emp UNION ALL SELECT id, name FROM dept ORDER BY name = 'Ops' DESC, -id, 2 LIMIT 6
(SELECT id FROM emp ORDER BY id DESC) LIMIT 2
SELECT SQL_CALC_FOUND_ROWS emp.id + 0 FROM (emp) JOIN (dept) ON dept_id = dept.id
SELECT count(*) FROM (emp a, dept d) JOIN badge b JOIN dept x USING (id) ON x.id = d.id
@MariaDb SELECT 100 - pay AS pay, rank() OVER (ORDER BY pay) FROM emp
@MySql SELECT dept_id, boss, GROUPING(boss), sum(pay) FROM emp GROUP BY ROLLUP (dept_id, boss)
SELECT JSON_ARRAYAGG(id), JSON_OBJECTAGG(id, name) FROM dept WHERE id = 1
SELECT timestampdiff(SQL_TSI_DAY, '2001-02-01', '2001-05-01')
SELECT replace('aaaa', 'a', 'bb'), replace('a1', 1, 22), replace('a', 'a', NULL)
