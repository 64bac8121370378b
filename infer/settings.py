"""The settings' types and ranges. Their defaults are in conf/, and docs/settings.md explains them."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from .errors import InputError, existing

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Numbers = float | list[float]
Assignment = Literal["cic", "tsc"]
Likelihood = Literal["gaussian", "poisson"]
Coordinates = Literal["equatorial", "galactic"]
Column = str | int
Three = Annotated[list[float], Field(min_length=3, max_length=3)]
_FILES = ("data.path", "data.truth", "model.power", "survey.mask", "survey.profile", "survey.randoms")

# A run is the same run whatever these are. Files count by their contents.
NOT_IN_IDENTITY = {
    "models_digest",
    "task",
    "run_dir",
    "cache_dir",
    "cache_gib",
    "checkpoint_seconds",
    *_FILES,
    "optimizer.iterations",
    "parallel.border",
    "parallel.require_gpu",
    "parallel.memory_gib",
    "sampler.draws",
    "sampler.target_ess",
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, serialize_by_alias=True)

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class PriorSettings(Section):
    mean: float | None = None
    sd: Positive | None = None
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        if None in ((self.low, self.high) if self.sd is None else (self.mean,)):
            raise ValueError("a prior needs a mean and an sd, or sd=null with a low and a high")
        if self.bounds[0] >= self.bounds[1]:
            raise ValueError("low must be below high")
        return self

    @property
    def bounds(self) -> tuple[float, float]:
        return float("-inf") if self.low is None else self.low, float("inf") if self.high is None else self.high


class FieldSettings(Section):
    name: Literal["field"]
    shape: int | list[int] | None
    box: Numbers | None
    redshift: NonNegative | None
    evolution: Literal["nbody", "lpt", "linear"] | None
    steps: Annotated[int, Field(ge=0)] | None
    mesh_factor: int
    lpt_order: int
    integrator: str
    force_assignment: Assignment
    backend: str
    power: str
    power_redshift: NonNegative | None
    rsd: bool | None
    assignment: Assignment | None
    deconvolve: bool | None
    likelihood: Likelihood | None
    k_max: Positive | None
    parameters: dict[str, float | None]
    free: list[str] | None
    priors: dict[str, PriorSettings]


class MeshAttributes(Section):
    """What a file with a mesh of data may state about it."""

    model_config = ConfigDict(extra="ignore")
    box: Numbers | None = None
    redshift: NonNegative | None = None
    rsd: bool | None = None
    assignment: Assignment | None = None
    deconvolve: bool | None = None
    likelihood: Likelihood | None = None
    tracer_density: Positive | None = None


class Function(Section):
    target: str = Field(alias="_target_")


class OdeSettings(Section):
    name: Literal["ode"]
    rhs: Function
    times: Annotated[int, Field(ge=1, le=1_000_000)] | None
    duration: Positive | None
    noise: Positive | None
    parameters: dict[str, Numbers | None]
    free: list[str]
    priors: dict[str, PriorSettings]


class CustomSettings(Function):
    name: Literal["custom"]
    arguments: dict[str, Any]
    parameters: dict[str, Numbers]
    free: list[str] | None


class ColumnSettings(Section):
    position: str | list[Column] | None
    velocity: Literal[False] | Column | list[Column] | None
    weight: Literal[False] | Column | None
    sky: list[Column] | None
    redshift: Column | None
    group_redshift: Literal[False] | Column | None


class DataSettings(Section):
    path: str | None
    seed: Seed
    tracer_density: Positive | None
    table: Annotated[str, Field(strict=False, coerce_numbers_to_str=True)] | None
    columns: ColumnSettings
    length_unit: Literal["Mpc/h", "kpc/h", "Mpc", "kpc"] | None
    velocity_unit: Positive | None
    origin: float | Three | None
    painted_with: Assignment | None
    draw: Annotated[int, Field(ge=0)] | None
    whole: bool | None
    truth: str | None


class SurveySettings(Section):
    randoms: str | None
    mask: str | None
    mask_coordinates: Coordinates | None
    latitude_cut: Annotated[float, Field(ge=0, lt=90)] | None
    bulge_cut: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None
    profile: str | None
    flux_limited: bool | None
    coordinates: Coordinates | None
    angle_unit: Literal["deg", "rad", "hour"] | None
    frame: Literal["heliocentric", "cmb"] | None
    min_redshift: NonNegative | None
    max_redshift: Annotated[float, Field(gt=0, le=10)] | None
    cell: Positive | None
    padding: NonNegative | None
    mock: bool | None
    landmarks: Annotated[dict[str, Three], Field(max_length=1000)] | None

    @property
    def has_selection(self) -> bool:
        return (self.randoms, self.mask, self.latitude_cut) != (None, None, None)


class OptimizerSettings(Section):
    iterations: Annotated[int, Field(ge=1, le=10**9)]
    starts: Annotated[int, Field(ge=1, le=10_000)] | None
    tolerance: Positive | None
    probes: Annotated[int, Field(ge=2, le=10**6)]


class SamplerSettings(Section):
    name: Literal["nuts", "hmc", "mclmc"]
    chains: Annotated[int, Field(ge=1, le=1000)]
    warmup: Annotated[int, Field(ge=1, le=10**6)] | None
    draws: Annotated[int, Field(ge=4, le=10**8)]
    target_ess: Positive | None
    learn: bool
    field_draws: Annotated[int, Field(ge=0)]
    target_accept: Annotated[float, Field(gt=0, lt=1)] | None = None
    energy_error: Positive | None = None
    trajectory: Positive | None = None

    @model_validator(mode="after")
    def _suits_the_sampler(self) -> Self:
        needed = {
            "target_accept": self.name != "mclmc",
            "energy_error": self.name == "mclmc",
            "trajectory": self.name != "nuts",
        }
        for key, is_needed in needed.items():
            if (getattr(self, key) is not None) != is_needed:
                raise ValueError(
                    f"{self.name} {'needs a' if is_needed else 'has no'} {key}; choose a sampler with sampler=NAME"
                )
        return self


class ParallelSettings(Section):
    shards: Annotated[int, Field(ge=1)]
    border: Positive
    require_gpu: bool | None
    memory_gib: Positive | None


class Settings(Section):
    task: Literal["sample", "fit", "simulate", "report", "compile"]
    run_dir: str | None
    cache_dir: str | None
    cache_gib: NonNegative
    checkpoint_seconds: NonNegative
    seed: Seed
    precision: Literal["float32", "float64"]
    snapshots: Annotated[list[NonNegative], Field(min_length=1, max_length=1000)] | None
    model: Annotated[FieldSettings | OdeSettings | CustomSettings, Field(discriminator="name")]
    data: DataSettings
    survey: SurveySettings
    optimizer: OptimizerSettings
    sampler: SamplerSettings
    parallel: ParallelSettings

    @model_validator(mode="after")
    def _only_a_field_is_split(self) -> Self:
        if self.parallel.shards > 1 and self.model.name != "field":
            raise ValueError(f"parallel.shards splits the mesh of model=field, and model={self.model.name} has none")
        return self

    def refuse_missing_files(self) -> None:
        values = flatten(self.model_dump())
        for key in _FILES:
            if values.get(key) not in (None, "eisenstein_hu"):
                existing(values[key], key)

    def refuse_unused(self, what: str, *used: str) -> None:
        """Refuse any setting of the data or the survey that does not start with one that is `used` for `what`."""
        stated = flatten({"data": self.data.model_dump(exclude={"path", "seed"}), "survey": self.survey.model_dump()})
        for key, value in stated.items():
            if value is not None and not key.startswith(used):
                hint = "; a survey needs survey.randoms, survey.mask or survey.latitude_cut"
                is_incomplete = key.startswith("survey") and not self.survey.has_selection
                raise InputError(f"{key} does not apply to {what}{hint * is_incomplete}")


def validate[S: Section](kind: type[S], raw: Any, place: str = "") -> S:
    """Typed settings from plain dictionaries, or an error that names the first bad key."""
    try:
        return kind.model_validate(raw)
    except ValidationError as failure:
        error = failure.errors()[0]
        # Pydantic's locations also name the members of unions, which are no keys of the user's.
        key, section = [], raw
        for part in error["loc"]:
            if isinstance(section, dict) and (
                part in section or (error["type"] == "missing" and part == error["loc"][-1])
            ):
                key.append(str(part))
                section = section.get(part)
        cause = (
            "there is no such setting"
            if error["type"] == "extra_forbidden"
            else error["msg"].removeprefix("Value error, ")
        )
        shown = "" if isinstance(section, dict) else f"={'null' if section is None else section}"
        where = f"{place}{'.'.join(key)}{shown}"
        raise InputError(f"{where}{': ' * bool(where)}{cause[0].lower()}{cause[1:]}") from None


def settle(key: str, setting: Any, in_file: Any, default: Any, source: object = "data.path") -> Any:
    """The setting, else the file's value, else the default. A setting that contradicts the file is refused."""
    if setting is None or in_file is None:
        return next((value for value in (setting, in_file) if value is not None), default)
    if isinstance(setting, str | bool):
        agree = setting == in_file
    else:
        agree = np.size(setting) in (1, np.size(in_file)) and np.allclose(setting, in_file, rtol=1e-4, atol=1e-6)
    if not agree:
        raise InputError(f"{key}={setting} conflicts with {source}, which has {in_file}; leave it unset")
    return in_file


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
