unit_tests:
  - name: as_dicts
    model: counted
    given:
      - input: source('raw', 'visits')
        rows:
          - {user_id: 7, referrer: user_id}
          - referrer: mail
            "user_id": 7
    expect:
      rows: [{user_id: 7, visits: 2}]

  - name: as_csv
    model: counted
    given:
      - input: source("raw", "visits")
        format: csv
        rows: |
          user_id,referrer
          7,"a, b"
    expect:
      format: csv
      rows: "user_id,visits\n7,1"

  - name: as_sql
    model: counted
    given:
      - input: source('raw', 'visits')
        format: sql
        rows: |
          select 7 as user_id, 'user_id' as referrer
          union all select 7, concat('a', 'b')
    expect:
      format: sql
      rows: select * from (values (7, 2)) as t(user_id, visits)

  - name: as_files
    model: counted
    given:
      - {input: "source('raw', 'visits')", format: csv, fixture: one_user}
    expect: {format: csv, fixture: one_user}

  - name: as_a_query_file
    model: counted
    given:
      - {input: "source('raw', 'visits')", format: sql, fixture: two_visits}
    expect:
      rows: [{visits: 2}]
