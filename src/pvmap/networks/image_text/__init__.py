"""SigLIP 2, which embeds pictures and words in one space."""
