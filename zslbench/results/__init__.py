"""What a results folder holds. Reading it needs no torch."""
