"""What a loop supplies to railloop."""
