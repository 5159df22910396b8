"""The base class of all nodes, with its parameters, subscriptions and diagnostics."""
