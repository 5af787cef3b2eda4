SELECT schema_version || ':' || (SELECT count(*) || ':' || total(length(sql)) FROM sqlite_schema) FROM pragma_schema_version;

SELECT 'server', sqlite_version(), 'main', '';

SELECT 'path', 'main';

-- A full-text table's shadows look ordinary when its module is not loaded, so the name decides as well.
WITH v AS MATERIALIZED (SELECT name, ncol FROM pragma_table_list WHERE type = 'virtual')
SELECT 'relation', 'main', t.name,
       CASE WHEN t.type = 'table' AND EXISTS (SELECT 1 FROM v WHERE substr(t.name, 1, length(v.name) + 1) = v.name || '_' AND v.ncol = 0)
            THEN 'shadow' ELSE t.type END, '', '', ''
  FROM pragma_table_list t
 WHERE t.schema = 'main' AND t.name NOT LIKE 'sqlite\_%' ESCAPE '\' AND t.ncol > 0;

SELECT 'column', 'main', t.name, c.name, c.type, c.type,
       iif(c."notnull" OR c.pk, '', 'n') || iif(c.hidden > 1, 'g', '') || iif(c.dflt_value IS NOT NULL OR c.pk AND c.type LIKE 'integer', 'd', ''),
       '', '', '', '', '', ''
  FROM (SELECT name FROM pragma_table_list WHERE schema = 'main' AND ncol > 0 LIMIT -1 OFFSET 0) t, pragma_table_xinfo(t.name) c
 WHERE c.hidden <> 1
 ORDER BY t.name, c.cid;

SELECT 'definition', 'main', name, sql FROM sqlite_schema WHERE type = 'table' AND sql LIKE '%COLLATE%';

SELECT 'index', 'main', t.name, '', 'primary', c.name
  FROM (SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' LIMIT -1 OFFSET 0) t, pragma_table_info(t.name) c
 WHERE c.pk
 ORDER BY t.name, c.pk;

SELECT 'index', 'main', t.name, i.name, iif(i."unique" AND NOT i.partial, 'unique', 'index'), c.name
  FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
 WHERE t.type = 'table' AND i.origin <> 'pk'
 ORDER BY i.name, c.seqno;

SELECT 'reference', 'main', t.name, t.name || '_' || f.id, f."from", 'main', f."table",
       coalesce(f."to", (SELECT name FROM pragma_table_info(f."table") WHERE pk = f.seq + 1)),
       f.on_delete, f.on_update, ''
  FROM sqlite_schema t, pragma_foreign_key_list(t.name) f
 WHERE t.type = 'table'
 ORDER BY t.name, f.id, f.seq;

SELECT 'trigger', 'main', tbl_name, name FROM sqlite_schema WHERE type = 'trigger' ORDER BY name;
