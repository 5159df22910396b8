"""Finds objects by words and by taught examples, from their embeddings. See docs/words.md."""
