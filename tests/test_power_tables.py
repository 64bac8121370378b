from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError

from .conftest import posed
from .reference import CAMB, ORACLE

K, POWER = np.loadtxt(CAMB).T


def read_text(text, *settings):
    Path("pk.dat").write_bytes(text.encode())
    problem = posed("model.power=pk.dat", *settings)
    return problem.inputs.power_table, problem.values["sigma8"]


def rows(*columns, separator=" ", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in zip(*columns, strict=True))


SAVED_AS = {
    "camb": CAMB.read_text(),
    "class": "# Matter power spectrum P(k) at redshift z=0\n# 1:k (h/Mpc)  2:P (Mpc/h)^3\n" + rows(K, POWER),
    "csv with a byte-order mark": "\ufeffK,P\r\n" + rows(K, POWER, separator=",", end="\r\n"),
    "semicolons and empty rows": "2018 Planck linear spectrum;\nk;P\n" + rows(K, POWER, separator=";", end="\n;\n"),
    "tabs, reversed": rows(K[::-1], POWER[::-1], separator="\t"),
    "old line ends, and a title of numbers": "Run 7 of 12\r" + rows(K, POWER, end="\r").upper(),
    "quoted": '"' + rows(K, POWER, separator='","', end='"\n"')[:-1],
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(form):
    table, sigma8 = read_text(SAVED_AS[form])
    assert_array_equal(table, [K, POWER])
    assert_allclose(sigma8, 0.8102, rtol=2e-4)


WRONG = {
    "transfer functions": rows(K, *[POWER] * 12),
    "logarithms": rows(np.log10(K), np.log10(POWER)),
    "another redshift": rows(K, POWER * 0.37),
    "spans": rows(K[K < 0.5], POWER[K < 0.5]),
    "peaks": rows(K, K**3 * POWER),
    "1/Mpc.*model.parameters.h": "# k [1/Mpc] P\n" + rows(K, POWER),
    "decimal commas": rows(K, POWER, separator=";").replace(".", ","),
    "line 2.*finite": "0.001 4\n0.002 nan\n",
    "line 1.*finite": "0.001 oops\n" + rows(K, POWER),
    "expected 2 columns": rows(K, POWER) + "30",
    "more than one": rows(K, POWER) + rows(K, POWER / 2),
    "no rows": "",
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_table_is_refused_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        read_text(WRONG[cause])


def test_a_table_from_another_redshift_gives_its_shape_once_sigma8_is_set():
    assert read_text(rows(K, POWER * 1e-4), "model.parameters.sigma8=0.8")[1] == 0.8


def test_a_table_is_grown_from_the_redshift_of_its_header_or_of_the_setting():
    background = ORACLE["planck18"]
    a, growth = background["a"][len(background["a"]) // 3], background["D"][len(background["a"]) // 3]
    earlier, header = rows(K, POWER * growth**2), f"# P(k) at redshift z={1 / a - 1}\n"
    assert read_text(header + earlier)[1] == pytest.approx(0.8102, rel=3e-4)
    assert read_text(earlier, f"model.power_redshift={1 / a - 1}")[1] == pytest.approx(0.8102, rel=3e-4)
    with pytest.raises(InputError, match=r"power_redshift=0\.0 conflicts with pk\.dat"):
        read_text(header + earlier, "model.power_redshift=0")


@pytest.mark.parametrize("header", ["k [1/Mpc]  P [Mpc^3]", "- {name: k, unit: 1 / Mpc}", "K in Mpc^{-1}"])
def test_a_table_without_h_is_converted(header):
    table, sigma8 = read_text(f"# {header}\n" + rows(0.7 * K, POWER / 0.7**3), "model.parameters.h=0.7")
    assert_allclose(table, [K, POWER])
    assert sigma8 == pytest.approx(0.8102, rel=2e-4)
