"""Running and watching the nodes for `pvmap live`."""
