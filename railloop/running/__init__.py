"""The parts that `railloop.assembly` adds to a running loop."""
