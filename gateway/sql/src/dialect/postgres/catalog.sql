SELECT pg_catalog.concat_ws(':', pg_catalog.current_schemas(false),
  (SELECT sum(c.xmin::text::int8 + a.xmin::text::int8) || '/' || count(*)
     FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
    WHERE c.oid >= 16384 AND c.relpersistence <> 't'),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_'),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_constraint WHERE oid >= 16384),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_proc WHERE oid >= 16384),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_description WHERE objoid >= 16384),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_inherits),
  (SELECT sum(xmin::text::int8) || '/' || count(*) FROM pg_catalog.pg_trigger));

-- Compiling the statements below would take ten times as long as running them.
SELECT 'ignored', pg_catalog.set_config('jit', 'off', true);

SELECT 'server', pg_catalog.current_setting('server_version'), pg_catalog.current_database()::text, current_user::text;

SELECT 'path', pg_catalog.unnest(pg_catalog.current_schemas(false))::text;

-- A view that an extension brings, such as pg_stat_statements, is a system catalog in all but its place.
SELECT 'relation', n.nspname::text, c.relname::text,
       CASE WHEN c.relkind = 'v' THEN 'view'
            WHEN c.relkind = 'm' THEN 'materialized'
            WHEN c.relispartition THEN 'partition'
            WHEN c.relkind = 'f' THEN 'foreign'
            WHEN c.relkind = 'r' AND c.oid IN (SELECT inhrelid FROM pg_catalog.pg_inherits
                                               UNION SELECT inhparent FROM pg_catalog.pg_inherits) THEN 'inherited'
            ELSE 'table' END,
       d.description, root_schema.nspname::text, root.relname::text
  FROM pg_catalog.pg_class c
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_catalog.pg_description d ON d.objoid = c.oid AND d.objsubid = 0 AND d.classoid = 'pg_catalog.pg_class'::regclass
  LEFT JOIN pg_catalog.pg_class root ON root.oid = CASE WHEN c.relispartition THEN pg_catalog.pg_partition_root(c.oid) END
  LEFT JOIN pg_catalog.pg_namespace root_schema ON root_schema.oid = root.relnamespace
 WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
   AND NOT (c.relname ~ '^pg_' AND c.oid IN (SELECT objid FROM pg_catalog.pg_depend WHERE deptype = 'e'));

WITH RECURSIVE base (type, base) AS (
  SELECT oid, oid FROM pg_catalog.pg_type WHERE typtype <> 'd'
  UNION ALL
  SELECT t.oid, base.base FROM pg_catalog.pg_type t JOIN base ON base.type = t.typbasetype WHERE t.typtype = 'd'
)
SELECT 'column', n.nspname::text, c.relname::text, a.attname::text, pg_catalog.format_type(a.atttypid, a.atttypmod),
       CASE WHEN b.typtype = 'e' THEN 'enum' WHEN b.oid < 16384 OR b.typtype = 'b' THEN b.typname::text END,
       pg_catalog.concat(CASE WHEN NOT a.attnotnull THEN 'n' END, CASE WHEN a.attgenerated <> '' THEN 'g' END,
                         CASE WHEN a.atthasdef OR a.attidentity <> '' THEN 'd' END, CASE WHEN b.typcategory = 'A' THEN 'l' END),
       CASE WHEN b.typname IN ('varchar', 'bpchar') AND a.atttypmod > 0 THEN a.atttypmod::text END,
       CASE WHEN a.attcollation NOT IN (0, 100) THEN a.attcollation::text END,
       d.description, type_schema.nspname::text, CASE WHEN e.oid >= 16384 THEN e.typname::text END,
       CASE WHEN e.typtype = 'c' THEN
         (SELECT pg_catalog.string_agg(f.attname::text, pg_catalog.chr(31) ORDER BY f.attnum) FROM pg_catalog.pg_attribute f
           WHERE f.attrelid = e.typrelid AND f.attnum > 0 AND NOT f.attisdropped) END
  FROM pg_catalog.pg_class c
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  JOIN base ON base.type = a.atttypid
  JOIN pg_catalog.pg_type b ON b.oid = base.base
  JOIN pg_catalog.pg_type e ON e.oid = CASE WHEN b.typcategory = 'A' THEN b.typelem WHEN b.oid >= 16384 THEN b.oid ELSE a.atttypid END
  JOIN pg_catalog.pg_namespace type_schema ON type_schema.oid = e.typnamespace
  LEFT JOIN pg_catalog.pg_description d
         ON d.objoid = c.oid AND d.objsubid = a.attnum AND d.classoid = 'pg_catalog.pg_class'::regclass
 WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid >= 16384 AND c.relpersistence <> 't'
 ORDER BY c.oid, a.attnum;

SELECT 'index', n.nspname::text, c.relname::text, x.relname::text,
       CASE WHEN i.indisprimary THEN 'primary' WHEN i.indisunique AND i.indpred IS NULL THEN 'unique' ELSE 'index' END,
       a.attname::text
  FROM pg_catalog.pg_index i
  JOIN pg_catalog.pg_class c ON c.oid = i.indrelid
  JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
 CROSS JOIN pg_catalog.generate_series(0, i.indnkeyatts - 1) AS k
  LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[k]
 WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'm')
 ORDER BY i.indexrelid, k;

-- A column that ON DELETE SET NULL keeps is found through JSON, since PostgreSQL 14 has no confdelsetcols.
SELECT 'reference', n.nspname::text, c.relname::text, f.conname::text, a.attname::text,
       parent_schema.nspname::text, parent.relname::text, parent_column.attname::text,
       f.confdeltype::text, f.confupdtype::text,
       pg_catalog.concat(CASE WHEN f.conparentid <> 0 THEN 'i' END,
                         CASE WHEN f.confdeltype NOT IN ('n', 'd') THEN ''
                              WHEN NOT NULLIF(pg_catalog.to_jsonb(f) -> 'confdelsetcols', 'null') @> pg_catalog.to_jsonb(a.attnum) THEN 'k' END)
  FROM pg_catalog.pg_constraint f
  JOIN pg_catalog.pg_class c ON c.oid = f.conrelid
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_catalog.pg_class parent ON parent.oid = f.confrelid
  JOIN pg_catalog.pg_namespace parent_schema ON parent_schema.oid = parent.relnamespace
 CROSS JOIN pg_catalog.generate_subscripts(f.conkey, 1) AS k
  JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = f.conkey[k]
  JOIN pg_catalog.pg_attribute parent_column ON parent_column.attrelid = parent.oid AND parent_column.attnum = f.confkey[k]
 WHERE f.contype = 'f' AND NOT (parent.relispartition AND f.conparentid <> 0)
 ORDER BY f.oid, k;

SELECT 'trigger', n.nspname::text, c.relname::text, t.tgname::text
  FROM pg_catalog.pg_trigger t
  JOIN pg_catalog.pg_class c ON c.oid = t.tgrelid
  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
 WHERE NOT t.tgisinternal
 ORDER BY t.oid;

-- IMMUTABLE is only a promise, so a body that looks as if it queries counts as reading tables too.
SELECT 'function', n.nspname::text, p.proname::text,
       max(CASE WHEN p.prokind = 'a' THEN 'aggregate' WHEN p.prokind = 'w' THEN 'window' WHEN p.proretset THEN 'set' END),
       pg_catalog.concat(
         CASE WHEN bool_or(code.provolatile <> 'i' OR code.prosecdef
                           OR code.prosrc || coalesce(pg_catalog.pg_get_function_sqlbody(code.oid), '')
                              ~* '\m(select\M.*\mfrom|execute|table)\M') THEN 'r' END,
         CASE WHEN bool_and(p.oid IN (SELECT objid FROM pg_catalog.pg_depend
                                       WHERE deptype = 'e' AND classid = 'pg_catalog.pg_proc'::regclass)) THEN 'e' END),
       max(coalesce(
         (SELECT pg_catalog.string_agg(p.proargnames[k], pg_catalog.chr(31) ORDER BY k)
            FROM pg_catalog.generate_subscripts(p.proargmodes, 1) AS k WHERE p.proargmodes[k] IN ('o', 'b', 't')),
         (SELECT pg_catalog.string_agg(f.attname::text, pg_catalog.chr(31) ORDER BY f.attnum)
            FROM pg_catalog.pg_type t JOIN pg_catalog.pg_attribute f ON f.attrelid = t.typrelid
           WHERE t.oid = p.prorettype AND f.attnum > 0 AND NOT f.attisdropped)))
  FROM pg_catalog.pg_proc p
  JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
  LEFT JOIN pg_catalog.pg_aggregate g ON g.aggfnoid = p.oid
  JOIN pg_catalog.pg_proc code ON code.oid IN (p.oid, g.aggtransfn, g.aggfinalfn)
 WHERE p.prokind <> 'p' AND (p.oid >= 16384 OR :builtins) AND n.nspname !~ '^pg_temp'
 GROUP BY n.nspname, p.proname
 ORDER BY n.nspname, p.proname;
