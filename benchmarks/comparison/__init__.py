"""What benchmarks/compare and benchmarks/smoothness are made of."""


class BenchmarkError(Exception):
    """Ends the program with a message for its user."""
