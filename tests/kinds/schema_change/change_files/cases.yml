# A file's text, then its changes, or the code and the words of its refusal.

spellings.sql:
  text: |
    -- Billing; it's due on Friday.
    BEGIN;
    SET LOCAL lock_timeout = '5s';
    /* outer /* inner; */ still a comment */
    ALTER TABLE IF EXISTS ONLY Raw.Orders RENAME USER_ID TO Customer_Id;
    alter table raw.orders
        alter total set data type numeric(12, 2) using round(total, 2), -- cents
        alter column type type double precision,
        drop column if exists coupon cascade,
        drop "Old; ""Note""";
    alter table "Raw Data"."a.b" rename column "Größe" to "Size";
    COMMIT
  changes:
    - rename raw.orders.user_id to customer_id
    - retype raw.orders.total to numeric(12, 2) using round(total, 2)
    - retype raw.orders.type to double precision
    - drop raw.orders.coupon
    - drop raw.orders.Old; "Note"
    - rename "Raw Data"."a.b".Größe to Size

swap.sql:
  text: |
    alter table raw.orders rename a to tmp;
    alter table orders rename b to a;
    alter table shop.raw.orders rename tmp to b;
  changes: [rename shop.raw.orders.a to b, rename shop.raw.orders.b to a]

renamed_then_retyped.sql:
  text: |
    alter table raw.orders rename to purchases;
    alter table raw.purchases rename total to amount;
    alter table raw.purchases alter amount type text using 'amount' || amount::text;
  changes:
    - rename raw.orders.total to amount
    - retype raw.orders.total to text using 'amount' || "total"::text
    - rename table raw.orders to purchases

retyped_twice.sql:
  text: alter table t alter a type int; alter table t alter a type text
  changes: ['retype t.a to text using CAST("a" AS int)']

one_statement_reads_the_old_row.sql:
  text: alter table t alter a type numeric using a/100.0, alter b type numeric using b*t.a
  changes: [retype t.a to numeric using a/100.0, retype t.b to numeric using b*t.a]

a_later_statement_reads_the_new_row.sql:
  text: alter table t alter a type int; alter table t alter a type text, alter b type int using a
  changes: ['retype t.a to text using CAST("a" AS int)', 'retype t.b to int using CAST("a" AS int)']

qualified_after_a_retype.sql:
  text: alter table t alter a type int; alter table t alter b type int using t.a
  refused: [bad_change_file, USING qualifies a]

replaced.sql:
  text: |
    alter table t rename a to old_a;
    alter table t rename b to a;
    alter table t drop old_a;
  changes: [drop t.a, rename t.b to a]

tables_swap.sql:
  text: |
    alter table s.a rename to tmp;
    alter table s.b rename to a;
    alter table s.tmp rename to b;
    alter table s.a drop x;
  changes: [rename table s.a to b, drop s.b.x, rename table s.b to a]

no_suffix_sql:
  text: "--- a rule\nalter table t drop a"
  changes: [drop t.a]

undone.sql:
  text: alter table t rename a to b; alter table t rename b to a;
  refused: [no_changes, changes nothing]

comments_only.sql:
  text: "-- nothing yet\n"
  changes: []

blank.sql:
  text: "\n"
  refused: [no_changes, changes nothing]

a_column_named_view.sql:
  text: alter table t alter view type int; alter table u drop view cascade
  changes: [retype t.view to int, drop u.view]

other_statements.sql:
  text: |
    alter table t drop a;

    update t set secret = 'hunter2';
    alter user u password 'hunter2';
    rollback;
  refused: [unhandled_statement, "line 4: alter user u password '...' (not understood)\n  line 5: rollback"]

hidden_by_a_missing_semicolon.sql:
  text: "create index i on t (a)\nalter table t drop b"
  refused: [bad_change_file, "line 2: The statement before this one has no end."]

no_semicolon.sql:
  text: "alter table t alter a type int\nalter table t drop b"
  refused: [bad_change_file, "line 2: The statement before this one has no end. Add a semicolon."]

open_quote.sql:
  text: "\nalter table t drop \"a;"
  refused: [bad_change_file, line 2]

stale_column.sql:
  text: "alter table t rename a to b;\nalter table t drop a;"
  refused: [conflicting_changes, "line 2: An earlier statement renamed or dropped a."]

stale_table.sql:
  text: "alter table t rename to u;\nalter table t drop a;"
  refused: [conflicting_changes, "line 2: An earlier statement renamed the table t, or dropped it."]

taken_name.sql:
  text: "alter table t rename a to c;\nalter table t rename b to c;"
  refused: [conflicting_changes, "line 2: There is already a column named c."]

spellings.yml:
  text: |
    changes:
      - rename: raw.orders.user_id
        to: no
      - {kind: Retype, column: raw.orders.user_id, type: "decimal(12,2)", using: user_id + 0}
      - action: drop column
        table: raw.orders
        column: a.b
        reason: Unused.
      - rename_column: {relation: users, from: a, to: b}
      - {type: rename, column: 'raw."My Users"."x.y"', new_name: '"Z"'}
      - rename_table: raw.orders
        to: purchases
  changes:
    - rename raw.orders.user_id to no
    - retype raw.orders.user_id to decimal(12,2) using user_id + 0
    - drop raw.orders.a.b
    - rename users.a to b
    - rename raw."My Users".x.y to Z
    - rename table raw.orders to purchases

swap_without_suffix:
  text: "- {rename: t.a, to: b}\n- {rename: t.b, to: a}"
  changes: [rename t.a to b, rename t.b to a]

single.yaml:
  text: "drop: t.a"
  changes: [drop t.a]

mistyped_key.yml:
  text: "changes:\n  - kind: drop\n    colum: t.a"
  refused: [bad_change_file, "line 3: `colum` is not known here. Did you mean column"]

mistyped_list.yml:
  text: "chnages:\n  - drop: t.a"
  refused: [bad_change_file, "line 1: `chnages` is not known here. Did you mean changes"]

mistyped_action.yml:
  text: "- {action: renme, column: t.a, to: b}"
  refused: [bad_change_file, Did you mean rename]

unquoted_type.yml:
  text: "- {retype: t.a, to: decimal(12,2)}"
  refused: [bad_change_file, Put a type that holds a comma in quotes.]

missing_dash.yml:
  text: "- drop: t.a\n  drop: t.b"
  refused: [bad_change_file, "line 2: `drop` is given twice."]

no_target.yml:
  text: "- drop: t.a\n- rename: t.b"
  refused: [bad_change_file, "line 2: This rename has no `to`."]

no_table.yml:
  text: "- drop: a"
  refused: [bad_change_file, must name its table and its column]

rename_with_type.yml:
  text: "- {rename: t.a, to: b, type: int}"
  refused: [bad_change_file, does not take `type`]

conflict.yml:
  text: "- {rename: t.a, to: b}\n- drop: T.A"
  refused: [conflicting_changes, "line 2: `drop T.A` conflicts with `rename t.a to b` at line 1."]

tabs.yml:
  text: "changes:\n\t- drop: t.a"
  refused: [bad_change_file, "line 2: This is not YAML"]

negative_tolerance.yml:
  text: "tolerance: -1\nchanges: [{drop: t.a}]"
  refused: [bad_change_file, not a tolerance]

empty.yml:
  text: "changes:\n"
  refused: [no_changes, changes nothing]
