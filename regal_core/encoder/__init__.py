"""The TextEncoder of the REGAL paper, and the cache of what it has encoded."""
