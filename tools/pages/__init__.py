"""What the report and the live page share: plots, styles and what each loop shows."""
