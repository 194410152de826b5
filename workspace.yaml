load_from:
  - python_module:
      module_name: risk_pipeline.definitions
      working_directory: .
