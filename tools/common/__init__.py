"""What several commands share: text, files, plots, progress and extras."""
