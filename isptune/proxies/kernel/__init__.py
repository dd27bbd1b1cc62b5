"""The closed loop's proxy, which blends the renders made so far."""
