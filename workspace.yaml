load_from:
  - python_module:
      module_name: remediation_defs.definitions
      location_name: remediation
