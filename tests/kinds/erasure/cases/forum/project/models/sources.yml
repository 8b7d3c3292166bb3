sources:
  - name: raw
    tables: [{name: users}]
