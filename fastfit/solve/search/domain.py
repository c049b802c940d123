"""What a model may raise for parameters that its author never had in mind."""

OUT_OF_DOMAIN = (ValueError, ArithmeticError, RuntimeError, IndexError)
