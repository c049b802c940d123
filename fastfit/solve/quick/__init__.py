"""Caches in front of the policy, for fits so small that reading the problem would cost more than solving it."""
