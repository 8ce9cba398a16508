"""Making and scoring steering policies, and fitting a vehicle."""
