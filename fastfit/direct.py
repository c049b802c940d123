from __future__ import annotations
def solve_linear(problem):
    return problem.source.solve(problem.options, problem.box, True)
