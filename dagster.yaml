telemetry:
  enabled: false
storage:
  sqlite:
    base_dir: .dagster
