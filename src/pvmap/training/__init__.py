"""Training and evaluating the networks: data sets, recipes, losses and metrics."""
