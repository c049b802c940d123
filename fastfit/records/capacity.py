"""The size of problem that the front door lets in, and that compiled code has room for."""

MAX_PARAMETERS = 500  # and as many predictors, which a compiled caller lists on its stack
MAX_COLUMNS = 5000  # of `models.linear`, from Python
