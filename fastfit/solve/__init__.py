"""From a `Problem` to its `Fit`: the policy, the verdict, and what they call on."""
