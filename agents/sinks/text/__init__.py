"""How a delivery is put into words or into an envelope."""
