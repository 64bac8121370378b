"""The settings' types and ranges. Their defaults are in conf/, and docs/settings.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from .errors import InputError, existing

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Numbers = float | list[float]
Assignment = Literal["cic", "tsc"]
Likelihood = Literal["gaussian", "poisson"]

# A run is the same run whatever these are. Files count by their contents.
NOT_IN_IDENTITY = {
    "models_digest",
    "task",
    "run_dir",
    "cache_dir",
    "cache_gib",
    "checkpoint_seconds",
    "data.path",
    "data.truth",
    "model.power",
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


class DataSettings(Section):
    path: str | None
    seed: Seed
    tracer_density: Positive | None
    length_unit: Literal["Mpc/h", "kpc/h"] | None
    whole: bool | None
    truth: str | None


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
    optimizer: OptimizerSettings
    sampler: SamplerSettings
    parallel: ParallelSettings

    @model_validator(mode="after")
    def _only_a_field_is_split(self) -> Self:
        if self.parallel.shards > 1 and self.model.name != "field":
            raise ValueError(f"parallel.shards splits the mesh of model=field, and model={self.model.name} has none")
        return self

    def refuse_missing_files(self) -> None:
        power = getattr(self.model, "power", "eisenstein_hu")
        paths = {"data.path": self.data.path, "data.truth": self.data.truth, "model.power": power}
        for key, path in paths.items():
            if path not in (None, "eisenstein_hu"):
                existing(path, key)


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


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
