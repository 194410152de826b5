"""A folder for each method. It needs only `defaults.yaml`, and may add steps, keys, assets and pages."""
