//! Where the engines differ for the author's tools: mostly the SQL that they run.

use rowveil_sql::{Engine, Kind};

/// Enough of a value to see what it is.
const SAMPLED_CHARACTERS: u32 = 400;

pub fn start_of_text(engine: Engine, column: &str) -> String {
    match engine {
        Engine::Postgres => format!("pg_catalog.left(CAST({column} AS text), {SAMPLED_CHARACTERS})"),
        Engine::MySql | Engine::MariaDb => format!("LEFT(CAST({column} AS CHAR), {SAMPLED_CHARACTERS})"),
        Engine::Sqlite => format!("substr(CAST({column} AS TEXT), 1, {SAMPLED_CHARACTERS})"),
    }
}

/// SQLite has no type for dates, so they are often declared as text, or not at all.
pub fn may_hold_dates(engine: Engine, kind: Kind) -> bool {
    matches!(kind, Kind::Date | Kind::Timestamp) || engine == Engine::Sqlite && matches!(kind, Kind::Text | Kind::Other)
}

/// Rows of `view` or `function`, schema, name and text. The text is empty where the user may not read it.
pub fn definitions(engine: Engine) -> &'static [&'static str] {
    match engine {
        Engine::Postgres => &[
            "SELECT 'view', n.nspname::text, c.relname::text, pg_catalog.pg_get_viewdef(c.oid)
               FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
              WHERE c.relkind IN ('v', 'm') AND c.oid >= 16384",
            "SELECT 'function', n.nspname::text, p.proname::text,
                    CASE WHEN l.lanname NOT IN ('c', 'internal')
                         THEN code.prosrc || coalesce(pg_catalog.pg_get_function_sqlbody(code.oid), '') END
               FROM pg_catalog.pg_proc p
               JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
               LEFT JOIN pg_catalog.pg_aggregate g ON g.aggfnoid = p.oid
               JOIN pg_catalog.pg_proc code ON code.oid IN (coalesce(g.aggtransfn, p.oid), g.aggfinalfn)
               JOIN pg_catalog.pg_language l ON l.oid = code.prolang
              WHERE p.oid >= 16384",
        ],
        Engine::MySql | Engine::MariaDb => &[
            "SELECT 'view', TABLE_SCHEMA, TABLE_NAME, CAST(VIEW_DEFINITION AS CHAR)
               FROM information_schema.VIEWS WHERE TABLE_SCHEMA <> 'sys'",
            "SELECT 'function', ROUTINE_SCHEMA, ROUTINE_NAME, CAST(ROUTINE_DEFINITION AS CHAR)
               FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA <> 'sys'",
        ],
        Engine::Sqlite => &["SELECT 'view', 'main', name, sql FROM sqlite_schema WHERE type = 'view'"],
    }
}

/// Rows of a right, and the schema and table that it is on. Both are empty for a right that is not on one table.
pub fn rights(engine: Engine) -> &'static [&'static str] {
    match engine {
        Engine::Postgres => &[
            "SELECT a.name, '', '' FROM pg_catalog.pg_roles r,
                    LATERAL (VALUES ('SUPERUSER', r.rolsuper), ('CREATEROLE', r.rolcreaterole), ('CREATEDB', r.rolcreatedb),
                                    ('REPLICATION', r.rolreplication), ('BYPASSRLS', r.rolbypassrls)) a (name, held)
              WHERE a.held AND pg_catalog.pg_has_role(r.oid, 'MEMBER')",
            "SELECT rolname::text, '', '' FROM pg_catalog.pg_roles
              WHERE rolname IN ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program')
                AND pg_catalog.pg_has_role(oid, 'MEMBER')",
            "SELECT p.name, n.nspname::text, c.relname::text
               FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace,
                    (VALUES ('SELECT'), ('INSERT'), ('UPDATE'), ('DELETE'), ('TRUNCATE')) p (name)
              WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid >= 16384
                AND pg_catalog.has_schema_privilege(n.oid, 'USAGE')
                AND CASE WHEN p.name IN ('DELETE', 'TRUNCATE') THEN pg_catalog.has_table_privilege(c.oid, p.name)
                         ELSE pg_catalog.has_any_column_privilege(c.oid, p.name) END",
        ],
        // A column's list of rights takes in those that come through a role, which the other tables leave out.
        Engine::MySql | Engine::MariaDb => &[
            "SELECT CONCAT(PRIVILEGE_TYPE, ' ON *.*'), '', '' FROM information_schema.USER_PRIVILEGES
              WHERE REPLACE(GRANTEE, '''', '') = CURRENT_USER()
                AND PRIVILEGE_TYPE NOT IN ('USAGE', 'SHOW VIEW', 'REPLICATION CLIENT', 'SLAVE MONITOR')",
            "SELECT CONCAT(PRIVILEGE_TYPE, ' ON ', TABLE_SCHEMA, '.*'), '', '' FROM information_schema.SCHEMA_PRIVILEGES
              WHERE REPLACE(GRANTEE, '''', '') = CURRENT_USER()
                AND PRIVILEGE_TYPE IN ('DELETE', 'CREATE', 'DROP', 'ALTER', 'TRIGGER', 'EVENT', 'CREATE ROUTINE')",
            "SELECT PRIVILEGE_TYPE, TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLE_PRIVILEGES
              WHERE REPLACE(GRANTEE, '''', '') = CURRENT_USER() AND PRIVILEGE_TYPE IN ('DELETE', 'DROP', 'ALTER')",
            "SELECT DISTINCT p.name, c.TABLE_SCHEMA, c.TABLE_NAME
               FROM information_schema.COLUMNS c
               JOIN (SELECT 'SELECT' AS name UNION SELECT 'INSERT' UNION SELECT 'UPDATE') p
                 ON LOCATE(CAST(p.name AS BINARY), CAST(UPPER(c.PRIVILEGES) AS BINARY))
              WHERE c.TABLE_SCHEMA NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')",
        ],
        Engine::Sqlite => &[],
    }
}
