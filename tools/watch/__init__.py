"""railloop watch: loop -> gateway -> follower -> board -> server -> page. docs/watch.md describes it."""
