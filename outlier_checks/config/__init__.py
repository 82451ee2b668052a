"""YAML -> frozen models -> JSON Schema."""
