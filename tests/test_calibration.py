"""Whether posteriors hold the truth as often as they claim to. Each test takes minutes."""

import h5py
import numpy as np
import pytest
from retrodict.infer import run
from retrodict.infer.cli import settings_from
from retrodict.infer.files import hdf5
from retrodict.infer.problems import pose
from scipy.stats import kstest, truncnorm

from .conftest import run_summary
from .reference import BOX, gadget_run

pytestmark = pytest.mark.slow
SMALL_GALAXIES = ("experiment=benchmark", "model.shape=8", "model.box=160", "data.tracer_density=2.5e-4")


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_default_experiment_finds_the_truth(seed):
    summary = run_summary(f"data.seed={seed}")
    assert summary["converged"]
    prior_sd = {
        "Omega_m": truncnorm(-0.5222, 1.3778, scale=0.5).std(),
        "sigma8": truncnorm(-1.6204, np.inf, scale=0.5).std(),
    }
    for name, row in summary["parameters"].items():
        assert row["sd"] < prior_sd[name] / 2
        assert abs(row["mean"] - row["truth"]) < 3 * row["sd"]


def test_the_truth_ranks_uniformly_over_mocks_from_the_prior():
    priors, random = pose(settings_from(*SMALL_GALAXIES)).settings.model.priors, np.random.default_rng(0)
    ranks = {name: [] for name in priors}
    for seed in range(50):
        truth = {
            name: truncnorm(*(np.array(prior.bounds) - prior.mean) / prior.sd, prior.mean, prior.sd).rvs(
                random_state=random
            )
            for name, prior in priors.items()
        }
        values = [f"model.parameters.{name}={value}" for name, value in truth.items()]
        folder = run(
            *SMALL_GALAXIES,
            *values,
            f"data.seed={seed}",
            f"seed={seed}",
            "sampler.chains=2",
            "sampler.draws=200",
            "optimizer.iterations=1",
            "sampler.target_ess=50",
        )
        for name, draws in hdf5.load(folder / "posterior.nc")[0]["posterior"].items():
            if name in truth:
                ranks[name].append(np.mean(draws < truth[name]))
    p_values = {name: kstest(values, "uniform").pvalue for name, values in ranks.items()}
    print(p_values)
    assert min(p_values.values()) > 0.005


@pytest.fixture
def gadget_tracers(tmp_path):
    """Settings for one in sixteen of GADGET-4's particles at z = 0, observed in redshift space."""
    _, positions, rows, velocities = gadget_run()
    with h5py.File(tmp_path / "tracers.hdf5", "w") as file:
        file.create_group("Header").attrs.update(BoxSize=BOX, Redshift=0.0, NumPart_Total=[0, len(rows)])
        file["PartType1/Coordinates"], file["PartType1/Velocities"] = positions[rows], velocities
    return "data.path=tracers.hdf5", "data.length_unit=Mpc/h", "model.rsd=true"


def test_cosmology_is_recovered_from_gadgets_particles(gadget_tracers):
    summary = run_summary(*gadget_tracers)
    print(summary["parameters"])
    assert summary["converged"]
    for name, truth in (("Omega_m", 0.3111), ("sigma8", 0.8102)):
        row = summary["parameters"][name]
        assert abs(row["mean"] - truth) < 3 * row["sd"] < 0.3


def test_the_verdict_fails_a_greedy_scale_cut(gadget_tracers):
    greedy = (
        "model.shape=40",
        "model.k_max=0.85",
        "model.steps=0",
        "sampler=mclmc",
        "sampler.chains=2",
        "sampler.draws=60",
    )
    faults = run_summary(*gadget_tracers, *greedy)["faults"]
    print(faults)
    assert any("does not fit" in fault for fault in faults)


def test_mclmc_agrees_with_nuts():
    nuts, mclmc = (
        run_summary(f"sampler={name}", f"sampler.draws={draws}", "sampler.target_ess=null")["parameters"]
        for name, draws in (("nuts", 450), ("mclmc", 550))
    )
    print(nuts, mclmc)
    for name, exact in nuts.items():
        assert min(exact["ess"], mclmc[name]["ess"]) >= 1000
        assert abs(mclmc[name]["mean"] - exact["mean"]) < 0.2 * exact["sd"]
