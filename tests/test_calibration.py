"""Whether posteriors hold the truth as often as they claim to. Each test takes minutes."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.infer import run
from retrodict.infer.cli import settings_from
from retrodict.infer.files import hdf5
from retrodict.infer.problems import pose
from scipy.ndimage import distance_transform_edt
from scipy.stats import kstest, truncnorm

from .conftest import run_summary
from .reference import BOX, gadget_run
from .surveys import write_profile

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


def runs_on_mocks_from_the_prior(settings, count):
    """Yields each run's folder, and at the end asserts that the truth ranked uniformly among the draws."""
    priors, random = pose(settings_from(*settings)).settings.model.priors, np.random.default_rng(0)
    ranks = {name: [] for name in priors}
    for seed in range(count):
        truth = {
            name: truncnorm(*(np.array(prior.bounds) - prior.mean) / prior.sd, prior.mean, prior.sd).rvs(
                random_state=random
            )
            for name, prior in priors.items()
        }
        values = [f"model.parameters.{name}={value}" for name, value in truth.items()]
        folder = run(
            *settings,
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
        yield folder
    p_values = {name: kstest(values, "uniform").pvalue for name, values in ranks.items()}
    print(p_values)
    assert min(p_values.values()) > 0.005


def test_the_truth_ranks_uniformly_over_mocks_from_the_prior():
    assert len(list(runs_on_mocks_from_the_prior(SMALL_GALAXIES, 50))) == 50


def test_a_masked_survey_has_calibrated_errors_and_returns_to_the_prior():
    write_profile("profile.txt", 0.003, 0.012)
    survey = "survey.latitude_cut=20", "survey.profile=profile.txt", "survey.max_redshift=0.025", "model.shape=12"
    free = (
        "model.free=[sigma8,b1,mean_density,count_scatter]",
        "model.priors.sigma8.sd=0.15",
        "survey.flux_limited=true",
    )
    rows = []
    for folder in runs_on_mocks_from_the_prior([*survey, *free, "survey.padding=30"], 30):
        mock, fields = (hdf5.load(folder / name)[0] for name in ("mock.h5", "fields.h5"))
        mean, sd, truth = fields["mean"]["linear"], fields["sd"]["linear"], mock["fields"]["linear"]
        distance = distance_transform_edt(mock["survey"]["selection"] == 0)
        best, far, prior = mock["survey"]["selection"] > 1.5, distance > 3, np.mean(mean**2 + sd**2)
        errors = ((truth - mean) / sd) ** 2
        rows.append([own.mean() for own in (errors[best], errors[far], sd[best] ** 2 / prior, sd[far] ** 2 / prior)])
    near_errors, far_errors, near_width, far_width = np.sqrt(np.mean(rows, axis=0))
    print(near_errors, far_errors, near_width, far_width)
    assert_allclose([near_errors, far_errors], 1, atol=0.06)
    assert near_width < 0.85
    assert far_width == pytest.approx(1, abs=0.04)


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
