"""How good a model's answers are, and why it gives them."""
