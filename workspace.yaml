load_from:
  - python_module:
      module_name: remediation_defs.definitions
      location_name: remediation
  - python_module:
      module_name: dbt_estate.definitions
      location_name: estate
