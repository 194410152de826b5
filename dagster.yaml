# Telemetry is off, and run history is kept in .dagster/.
telemetry:
  enabled: false
nux:
  enabled: false
storage:
  sqlite:
    base_dir: .dagster
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: .dagster
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: .dagster/storage
