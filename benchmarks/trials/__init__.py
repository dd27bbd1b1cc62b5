"""isptune against general optimisers: held-out quality by trials and by seconds."""
