"""The integrator of differential equations, which carries their sensitivities through the same steps."""
