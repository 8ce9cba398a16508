"""railloop watch: loop -> gateway -> subscriber -> frame buffer -> server -> page. See docs/watch.md."""
