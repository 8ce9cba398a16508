"""The keys that every config has, and how a tree of them is checked."""
