"""The maglev loop's laws."""
