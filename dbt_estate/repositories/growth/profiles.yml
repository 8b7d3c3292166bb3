growth:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: ../warehouse.duckdb
      schema: growth
      threads: 1
