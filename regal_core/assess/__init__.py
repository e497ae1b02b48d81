"""Measuring labels and rules, and replaying the loop with a simulated reviewer."""
