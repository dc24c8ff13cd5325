"""The HTTP face of the service: routes, schemas, keys, and the one map from error to status."""
