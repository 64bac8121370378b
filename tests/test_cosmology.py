import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.models import (
    Cosmology,
    PowerTable,
    comoving_distance,
    expansion_rate,
    growth_factor,
    growth_rate,
    linear_power,
    transverse_distance,
)
from retrodict.models.growth import growth
from scipy.integrate import quad, simpson, solve_ivp

from .reference import CAMB, ORACLE

EXOTIC = [
    {"w0": -0.7, "wa": 0.3},
    {"Omega_k": 0.05},
    {"Omega_k": -0.05},
    {"Omega_m": 0.05},
    {"w0": -1.8, "Omega_k": -0.2},
]


@pytest.mark.parametrize("name", ORACLE)
def test_matches_the_oracle(name):
    table = ORACLE[name]
    cosmo, a = Cosmology(**table["params"]), np.array(table["a"])
    functions = {
        "D": growth_factor,
        "f": growth_rate,
        "E": expansion_rate,
        "chi": comoving_distance,
        "D_M": transverse_distance,
    }
    for column, function in functions.items():
        assert_allclose(function(cosmo, a), table[column], rtol=1e-5, err_msg=column)
    assert_allclose(linear_power(cosmo, np.array(table["k"])), table["eisenstein_hu"], rtol=1e-3)


def squared_expansion(c, a):
    dark_energy = (1 - c.Omega_m - c.Omega_k) * a ** (-3 * (1 + c.w0 + c.wa)) * np.exp(3 * c.wa * (a - 1))
    return c.Omega_m / a**3 + c.Omega_k / a**2 + dark_energy


@pytest.mark.parametrize("parameters", EXOTIC)
def test_growth_matches_a_tight_solve(parameters):
    cosmo, a = Cosmology(**parameters), np.append(np.geomspace(0.003, 0.97, 40), 1)

    def slope(log_a, state):
        # In terms of the momenta a³ H dD/da, which need no derivative of H.
        first, first_momentum, second, second_momentum = state
        a = np.exp(log_a)
        expansion = np.sqrt(squared_expansion(cosmo, a))
        drift, pull = 1 / (a**2 * expansion), 1.5 * cosmo.Omega_m / (a * expansion)
        return drift * first_momentum, pull * first, drift * second_momentum, pull * (second - first**2)

    start = 1e-7
    momentum = start**3 * np.sqrt(squared_expansion(cosmo, start))
    initial = start, momentum, -3 / 7 * start**2, -6 / 7 * start * momentum
    d, p, e, q = solve_ivp(slope, (np.log(start), 0), initial, "DOP853", np.log(a), rtol=1e-11, atol=1e-40).y
    expected = d / d[-1], p / (a**2 * np.sqrt(squared_expansion(cosmo, a)) * d), e / d[-1] ** 2, q / p / d[-1]
    assert_allclose(growth(cosmo, a), expected, rtol=3e-5)


@pytest.mark.parametrize("parameters", EXOTIC)
def test_distances_match_quadrature(parameters):
    cosmo = Cosmology(**parameters)
    for a in (0.001, 0.3, 0.999):
        radial = quad(lambda a: 1 / (a**2 * np.sqrt(squared_expansion(cosmo, a))), a, 1, epsrel=1e-10)[0]
        curved = radial * np.sinc(np.sqrt(-cosmo.Omega_k + 0j) * radial / np.pi).real
        assert_allclose(
            [comoving_distance(cosmo, a), transverse_distance(cosmo, a)],
            [2997.92458 * radial, 2997.92458 * curved],
            rtol=5e-5,
        )


@pytest.mark.parametrize(
    "parameters",
    [{}, {"Omega_m": 1.0, "n_s": 1.3}, {"Omega_m": 0.08}, {"power_table": PowerTable(*np.loadtxt(CAMB).T)}],
)
def test_the_spectrum_has_the_requested_sigma8(parameters):
    k = np.geomspace(1e-5, 500, 40_001)
    power = np.asarray(linear_power(Cosmology(sigma8=0.9, **parameters), k), float)
    top_hat = 3 * (np.sin(8 * k) - 8 * k * np.cos(8 * k)) / (8 * k) ** 3
    assert_allclose(np.sqrt(simpson(k**2 * power * top_hat**2, x=k) / (2 * np.pi**2)), 0.9, rtol=1e-4)


def test_a_table_is_returned_at_its_own_sigma8():
    k, power = np.loadtxt(CAMB).T
    assert_allclose(linear_power(Cosmology(power_table=PowerTable(k, power)), k), power, rtol=3e-4)


def test_the_ends_of_the_domains():
    assert linear_power(Cosmology(), 0.0) == 0
    assert growth_factor(Cosmology(), 0.0) == 0
    assert np.isnan(growth_factor(Cosmology(), 2.0))


@pytest.mark.parametrize("parameters", [{"Omega_m": 0.049}, {"h": -1}, {"sigma8": 0}, {"w0": -0.5, "wa": 0.6}])
def test_impossible_parameters_are_refused(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        Cosmology(**parameters)
