"""Why a model is not traced, where the reason decides what is tried next."""

# Compiling takes several seconds at either limit, and grows faster than the graph.
MAX_STEPS, MAX_FUNCTIONS = 10_000, 600

BRANCHES = "it branches on a parameter (if, max, min, and, or)"
TESTS_TYPE = "it tests the type of a parameter"
CONVERTS = "it turns a parameter into a Python number"
TOO_LONG = f"it has more than {MAX_STEPS} operations, or {MAX_FUNCTIONS} calls of functions such as exp"
NEEDS_ARRAY = "it needs a whole array at once"
# Stand-ins may get past these. The last three are how an @njit helper fails.
CONVERSIONS = (CONVERTS, NEEDS_ARRAY, TESTS_TYPE, "it uses .flags", "tracing it raised TypingError")
FINAL = (BRANCHES, TESTS_TYPE, CONVERTS, TOO_LONG)
DIFFERS = "its traced graph does not give the values that it does"
KEEPS = (
    "the model keeps a value that it computed from x or a parameter while it was traced, and uses it in a later "
    "call; compute that value before the fit, outside the model"
)


class Untraceable(Exception):
    """The model does something that a graph cannot hold."""

    def __init__(self, reason: str, final: bool = False) -> None:
        super().__init__(reason)
        self.final = final or reason in FINAL  # whether it would do so with any other x too
