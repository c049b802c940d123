"""The coefficients of the two methods, as constants of the kernels.

Row k of a dense output has each stage's share of θ to the power k + 1, where θ is the part of the step gone.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from ...compiler.primitives import constant_matrix

STAGES, ALL_STAGES = 12, 16  # of the explicit method: for a step, and with the slope at its end and the dense output
WEIGHED = 5  # the stages between the first and this have no share in the step, its error or its dense output
NODES = 5  # of the implicit method, whose order is twice that less one
PAIRS = (NODES + 1) // 2  # of complex eigenvalues of its matrix. The real one counts as the first


class Explicit(NamedTuple):
    nodes: np.ndarray
    coupling: np.ndarray  # the row of the stage at the end of the step has the method's weights
    errors: np.ndarray  # the weights of the estimates of orders 5 and 3
    dense: np.ndarray


class Implicit(NamedTuple):
    nodes: np.ndarray
    slopes: np.ndarray  # of the collocation polynomial at the nodes, from its rises to them
    eigenvalues: np.ndarray  # of that matrix: the real and the imaginary part of one of each pair
    to_pairs: np.ndarray  # into its eigenvectors' basis, with a row for each such part
    from_pairs: np.ndarray
    dense: np.ndarray
    inside: np.ndarray  # the place farthest from the nodes, then the shares of the value and of the slope there


@cache
def dormand_prince() -> Explicit:
    """That of order 8 in Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I", as SciPy has it."""
    from scipy.integrate import DOP853 as method

    coupling, unit = np.zeros((ALL_STAGES, ALL_STAGES)), np.eye(ALL_STAGES)
    coupling[:STAGES, :STAGES], coupling[STAGES, :STAGES], coupling[STAGES + 1 :] = method.A, method.B, method.A_EXTRA
    rise = coupling[STAGES]
    terms = [rise, unit[0] - rise, 2 * rise - unit[0] - unit[STAGES], *method.D]
    dense, factor = np.zeros((len(terms), ALL_STAGES)), Polynomial([1.0])
    for place, term in enumerate(terms):  # each has one more factor, θ and 1 - θ in turn
        factor *= Polynomial([1, -1] if place % 2 else [0, 1])
        dense[: place + 1] += np.outer(factor.coef[1:].astype(float), term)
    return Explicit(np.r_[method.C, 1.0, method.C_EXTRA], coupling, np.array([method.E5, method.E3]), dense)


@cache
def radau() -> Implicit:
    """Radau IIA, from its definition as collocation at the nodes of Radau's quadrature."""
    nodes = np.sort((Legendre.basis(NODES, (0, 1)) - Legendre.basis(NODES - 1, (0, 1))).roots().real)
    nodes[-1], powers = 1.0, np.arange(1, NODES + 1)
    dense = np.linalg.inv(nodes[:, None] ** powers)
    slopes = powers * nodes[:, None] ** (powers - 1) @ dense
    values, vectors = np.linalg.eig(slopes)
    chosen = np.argsort(values.imag)[-PAIRS:]
    rows, columns = np.linalg.inv(vectors)[chosen], vectors[:, chosen].T * np.r_[1, [2] * (PAIRS - 1)][:, None]
    widest = np.diff(nodes).argmax()
    place = nodes[widest : widest + 2].mean()
    return Implicit(
        nodes,
        slopes,
        np.column_stack([values[chosen].real, values[chosen].imag]),
        np.hstack([rows.real, rows.imag]).reshape(-1, NODES),
        np.hstack([columns.real, -columns.imag]).reshape(-1, NODES).T,
        np.pad(dense, ((0, 0), (0, -NODES % 8))),  # to whole vectors
        np.array([np.full(NODES, place), place**powers @ dense, powers * place ** (powers - 1) @ dense]),
    )


explicit_nodes = constant_matrix(lambda: dormand_prince().nodes)
explicit_coupling = constant_matrix(lambda: dormand_prince().coupling)
# For each stage, the earliest after the first that has a share in it.
explicit_resumes = constant_matrix(lambda: 1.0 + (dormand_prince().coupling[:, 1:] != 0).argmax(axis=1))
explicit_errors = constant_matrix(lambda: dormand_prince().errors)
explicit_dense = constant_matrix(lambda: dormand_prince().dense)
implicit_nodes = constant_matrix(lambda: radau().nodes)
implicit_slopes = constant_matrix(lambda: radau().slopes)
implicit_dense = constant_matrix(lambda: radau().dense)
implicit_inside = constant_matrix(lambda: radau().inside)
eigenvalues = constant_matrix(lambda: radau().eigenvalues)
to_pairs = constant_matrix(lambda: radau().to_pairs)
from_pairs = constant_matrix(lambda: radau().from_pairs)
