"""A model's values and Jacobian: from its compiled graph, or from the function as plain Python."""
