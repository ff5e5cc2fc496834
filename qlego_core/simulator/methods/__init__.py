"""The ways to simulate. The planner picks the cheapest that fits."""
