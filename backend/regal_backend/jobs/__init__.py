"""The work that RQ workers do, and the queue and processes behind it."""
