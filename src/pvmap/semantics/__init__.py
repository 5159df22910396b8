"""Class tables, and the records that carry class probabilities."""
