"""Queries of PostgreSQL's catalog. `SandboxEngine` says which columns each gives."""

# Begins the name of the trigger, and of its function, that an expand step adds.
KEEPS_IN_STEP = "zz_keep_in_step_"

STORED_CODE = f"""
    select current_database(), schemaname, viewname::text, definition from pg_views
    where schemaname not in ('pg_catalog', 'information_schema')
    union all
    select current_database(), schemaname, matviewname::text, definition from pg_matviews
    union all
    select current_database(), nspname, proname || '()',
        string_agg(pg_get_functiondef(p.oid), '; ' order by p.oid)
    from pg_proc p join pg_namespace n on n.oid = pronamespace
        join pg_language l on l.oid = prolang
    where nspname not in ('pg_catalog', 'information_schema')
        and prokind <> 'a' and lanname not in ('c', 'internal')
        and not starts_with(proname, '{KEEPS_IN_STEP}')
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
DEPENDENTS = f"""
    WITH uses AS (
        SELECT classid, objid, refobjid, array_agg(DISTINCT attname::text) AS columns
        FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE refclassid = 'pg_class'::regclass AND refobjsubid > 0
        GROUP BY classid, objid, refobjid
    ), found (host, kind, name, columns, code) AS (
        SELECT adrelid, 'generated column', attname::text, NULL::text[], pg_get_expr(adbin, adrelid)
        FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
        WHERE attgenerated <> ''
        UNION ALL
        SELECT objid, 'partition key', '', array_agg(attname::text), ''
        FROM pg_depend JOIN pg_attribute ON attrelid = objid AND attnum = objsubid
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = objid
            AND deptype = 'i'
        GROUP BY objid
        UNION ALL
        SELECT refobjid, 'policy', polname || ' on ' || polrelid::regclass, columns, ''
        FROM uses JOIN pg_policy p ON classid = p.tableoid AND objid = p.oid
        UNION ALL
        SELECT refobjid, 'rule', rulename || ' on ' || ev_class::regclass, columns, ''
        FROM uses JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
        WHERE rulename <> '_RETURN'
        UNION ALL
        SELECT refobjid, 'foreign key', conname || ' on ' || conrelid::regclass, columns, ''
        FROM uses JOIN pg_constraint k ON classid = k.tableoid AND objid = k.oid
        WHERE conrelid <> refobjid AND contype = 'f' AND conparentid = 0
        UNION ALL
        SELECT refobjid, 'publication', pubname::text, columns, ''
        FROM uses JOIN pg_publication_rel r ON classid = r.tableoid AND objid = r.oid
        JOIN pg_publication p ON p.oid = prpubid
        UNION ALL
        SELECT tgrelid, 'trigger', tgname || ' on ' || tgrelid::regclass, columns,
            prosrc || ' ' || replace(encode(tgargs, 'escape'), '\\000', ' ')
        FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
        LEFT JOIN uses ON classid = t.tableoid AND objid = t.oid
        WHERE NOT tgisinternal AND NOT starts_with(tgname, '{KEEPS_IN_STEP}') AND NOT EXISTS (
            SELECT FROM pg_depend d
            WHERE d.classid = t.tableoid AND d.objid = t.oid AND deptype = 'P')
    )
    SELECT current_database(), nspname::text, relname::text, kind, name, columns, code
    FROM found JOIN pg_class c ON c.oid = host JOIN pg_namespace n ON n.oid = relnamespace
    ORDER BY 2, 3, 4, 5
"""
CHILDREN = """
    SELECT current_database(), n.nspname::text, c.relname::text,
        json_agg(json_build_array(current_database(), pn.nspname, p.relname) ORDER BY inhseqno),
        ARRAY(SELECT attname::text FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND attislocal AND NOT attisdropped)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_class p ON p.oid = inhparent
    JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f') GROUP BY c.oid, n.nspname, c.relname ORDER BY 2, 3
"""
