"""How a true value becomes a row: its noise, and how error bars are paired with values."""
