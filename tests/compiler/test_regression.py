import numpy as np
from numpy.testing import assert_allclose

from kiteprior.compiler.regression import deviation, least_squares


def test_columns_of_very_different_sizes_are_solved_exactly():
    random = np.random.default_rng(0)
    flow, pressure = random.uniform(1e-6, 2e-6, 50), 1e7 + random.normal(size=50)
    columns = np.column_stack([-np.ones(50), flow**2, pressure])
    solution = least_squares(columns, columns @ [3.0, 5e12, 0.5])
    assert solution.rank == 3
    assert_allclose(solution.coefficients[1:], [5e12, 0.5], rtol=1e-7)


def test_a_term_that_never_moves_gets_no_coefficient():
    x = np.arange(5.0)
    solution = least_squares(np.column_stack([np.ones(5), np.full(5, 7.0), np.zeros(5), x]), 2 + 3 * x)
    assert solution.rank == 2
    assert_allclose(solution.coefficients, [2, 0, 0, 3])


def test_a_constant_alone_is_the_mean():
    assert_allclose(least_squares(np.ones((3, 1)), np.array([1.0, 2, 6])).coefficients, [3])


def test_without_a_constant_the_line_goes_through_the_origin():
    assert_allclose(least_squares(np.array([[1.0], [2]]), np.array([3.0, 1])).coefficients, [1])


def test_rounding_is_not_a_spread_and_a_sentinel_does_not_overflow():
    assert deviation(np.array([0.1 + 0.2, 0.3])) == 0
    assert deviation(np.array([1e300, -1e300])) == 1e300
