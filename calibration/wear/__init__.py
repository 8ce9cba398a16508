"""From a depot's gauge readings to each wheel's remaining life."""
