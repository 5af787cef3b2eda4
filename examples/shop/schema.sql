-- Loads on PostgreSQL, MySQL, MariaDB and SQLite.

CREATE TABLE tenants (
    id   INTEGER PRIMARY KEY,
    name VARCHAR(80) NOT NULL
);

CREATE TABLE customers (
    id        INTEGER PRIMARY KEY,
    tenant_id INTEGER NOT NULL REFERENCES tenants (id),
    name      VARCHAR(80) NOT NULL,
    email     VARCHAR(120) NOT NULL,
    phone     VARCHAR(20),
    ssn       VARCHAR(11) NOT NULL,
    dob       DATE NOT NULL,
    city      VARCHAR(80) NOT NULL,
    zip       VARCHAR(10) NOT NULL,
    plan      VARCHAR(20) NOT NULL,
    balance   NUMERIC(10, 2) NOT NULL,
    notes     TEXT,
    UNIQUE (tenant_id, email)
);

CREATE TABLE products (
    id         INTEGER PRIMARY KEY,
    name       VARCHAR(80) NOT NULL,
    category   VARCHAR(40) NOT NULL,
    price      NUMERIC(10, 2) NOT NULL,
    cost_price NUMERIC(10, 2) NOT NULL
);

CREATE TABLE orders (
    id          INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    product_id  INTEGER NOT NULL REFERENCES products (id),
    quantity    INTEGER NOT NULL,
    total       NUMERIC(10, 2) NOT NULL,
    status      VARCHAR(20) NOT NULL,
    placed_on   DATE NOT NULL
);

CREATE INDEX orders_customer ON orders (customer_id);

CREATE TABLE coupons (
    tenant_id INTEGER NOT NULL REFERENCES tenants (id),
    code      VARCHAR(40) NOT NULL,
    percent   INTEGER NOT NULL,
    PRIMARY KEY (tenant_id, code)
);
