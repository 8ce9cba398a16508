"""railloop ctl. It imports nothing heavy, as a stop must not wait."""
