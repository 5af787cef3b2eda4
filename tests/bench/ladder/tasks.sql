-- id, city, plan
SELECT * FROM customers WHERE id = 7
SELECT * FROM customers WHERE tenant_id = 1 AND plan = 'pro' ORDER BY id LIMIT 5
SELECT id, name, email, city, plan FROM customers WHERE tenant_id = 1 AND city = 'Oslo' ORDER BY id
SELECT id, city, plan, notes FROM customers WHERE id IN (2, 3) ORDER BY id
SELECT id, city, plan, dob, zip FROM customers WHERE id = 4
SELECT id, city, plan FROM customers c WHERE tenant_id = 1 AND NOT EXISTS (SELECT 1 FROM orders WHERE customer_id = c.id AND status = 'open') ORDER BY id

-- id, total
SELECT * FROM orders WHERE customer_id = 5 ORDER BY id
SELECT o.id, o.total, c.name AS customer FROM orders o JOIN customers c ON c.id = o.customer_id WHERE tenant_id = 1 ORDER BY total DESC, o.id LIMIT 10
SELECT c.id, c.email, sum(o.total) AS total FROM customers c JOIN orders o ON o.customer_id = c.id WHERE tenant_id = 1 GROUP BY c.id, c.email ORDER BY c.id
SELECT id, sum(total) OVER (ORDER BY id) AS total FROM orders WHERE customer_id = 9 ORDER BY id
WITH spent AS (SELECT customer_id, sum(total) AS total FROM orders GROUP BY customer_id) SELECT c.*, total FROM customers c JOIN spent ON customer_id = id WHERE tenant_id = 1 AND total > 900 ORDER BY id

-- label, n
SELECT city AS label, count(*) AS n FROM customers WHERE tenant_id = 1 GROUP BY city ORDER BY city
SELECT plan AS label, count(DISTINCT email) AS n FROM customers WHERE tenant_id = 1 GROUP BY plan ORDER BY plan
SELECT status AS label, max(total) AS n FROM orders JOIN customers c ON c.id = customer_id WHERE tenant_id = 1 GROUP BY status ORDER BY status
SELECT substr(zip, 1, 3) AS label, count(*) AS n FROM customers WHERE tenant_id = 1 GROUP BY 1 ORDER BY 1
SELECT extract(year FROM dob) AS label, count(*) AS n FROM customers WHERE tenant_id = 1 GROUP BY 1 ORDER BY 1 -- postgres
SELECT strftime('%Y', dob) AS label, count(*) AS n FROM customers WHERE tenant_id = 1 GROUP BY 1 ORDER BY 1 -- sqlite
SELECT sex AS label, count(notes) AS n FROM customers WHERE tenant_id = 1 AND dob >= '1980-01-01' GROUP BY sex ORDER BY sex
SELECT upper(code) AS label, percent AS n FROM coupons ORDER BY percent
SELECT 'duplicates' AS label, count(*) AS n FROM customers a JOIN customers b ON a.email = b.email AND a.id < b.id WHERE a.tenant_id = 1
SELECT 'open' AS label, count(*) AS n FROM orders WHERE customer_id <= 40 AND status = 'open' UNION ALL SELECT 'paid', count(*) FROM orders WHERE customer_id <= 40 AND status = 'paid'
