"""Queries of PostgreSQL's catalog. `SandboxEngine` says which columns each gives."""

STORED_CODE = """
    select current_database(), schemaname, viewname::text, definition from pg_views
    where schemaname not in ('pg_catalog', 'information_schema')
    union all
    select current_database(), nspname, proname || '()',
        string_agg(pg_get_functiondef(p.oid), '; ' order by p.oid)
    from pg_proc p join pg_namespace n on n.oid = pronamespace
        join pg_language l on l.oid = prolang
    where nspname not in ('pg_catalog', 'information_schema')
        and prokind <> 'a' and lanname not in ('c', 'internal')
    group by nspname, proname
"""
DEFINITIONS = """
    SELECT n.nspname::text, c.relname::text,
        CASE WHEN c.relispartition THEN 'partition'
            WHEN row_security_active(c.oid) THEN 'filtered' ELSE c.relkind::text END,
        CASE WHEN c.relkind IN ('v', 'm') THEN format(
            'CREATE VIEW %I.%I AS %s', n.nspname, c.relname, pg_get_viewdef(c.oid)) END
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE current_database() = $1 AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
CONSTRAINTS = """
    SELECT n.nspname::text, c.relname::text, k.contype::text,
        ARRAY(SELECT attname::text FROM unnest(k.conkey) WITH ORDINALITY u (number, place)
            JOIN pg_attribute ON attrelid = k.conrelid AND attnum = number ORDER BY place),
        pn.nspname::text, p.relname::text,
        ARRAY(SELECT attname::text FROM unnest(k.confkey) WITH ORDINALITY u (number, place)
            JOIN pg_attribute ON attrelid = k.confrelid AND attnum = number ORDER BY place),
        k.confdeltype IN ('n', 'd'), pg_get_constraintdef(k.oid)
    FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_class p ON p.oid = k.confrelid
    LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE current_database() = $1 AND n.nspname !~ '^pg_' AND k.conparentid = 0
        AND k.contype IN ('p', 'u', 'f', 'c')
    UNION ALL
    SELECT n.nspname::text, c.relname::text, 'n', ARRAY[a.attname::text], NULL, NULL, NULL,
        false, ''
    FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE a.attnum > 0 AND a.attnotnull AND NOT a.attisdropped AND n.nspname !~ '^pg_'
"""
