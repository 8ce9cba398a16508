"""Each command's options. It imports what it needs when it runs, so that --help is instant."""
