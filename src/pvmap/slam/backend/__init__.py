"""Loop closure and pose-graph optimisation, which run beside tracking."""
