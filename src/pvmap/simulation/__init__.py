"""Generated rooms: synthetic recordings with exact poses, depth and labels."""
