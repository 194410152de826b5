"""Card fraud, from each client's history."""
