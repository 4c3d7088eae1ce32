"""Search the weights for the most useful encoder that stays within limits."""
