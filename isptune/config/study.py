"""An entry of `studies:` in params.yaml: optimisers compared on test functions."""

from typing import Literal, get_args

from pydantic import Field

from isptune.config.base import Section

Function = Literal["ackley", "rastrigin", "step-2", "alpine1"]
Method = Literal["proxy", "powell", "nelder-mead", "tpe", "bayesian", "isptune"]


class StudyOptions(Section):
    """The defaults are section 4 of the supplement to Tseng and others (2019)."""

    functions: list[Function] = Field(list(get_args(Function)), min_length=1)
    methods: list[Method] = Field(list(get_args(Method)), min_length=1)
    dimensions: int = Field(20, ge=1, le=1000)
    starts: int = Field(3, ge=1, le=100)
    """Runs of each method. Bayesian optimisation has one."""
    evaluations: int = Field(500, ge=10, le=100_000)
    """For one run of Powell, Nelder-Mead or TPE."""
    bayesian_evaluations: int = Field(200, ge=10, le=2000)
    """For Bayesian optimisation, and for every method in the table at equal evaluations."""
    proxy_samples: int = Field(100_000, ge=10, le=1_000_000)
    """What the proxy trains on, which the supplement does not state."""
    seed: int = Field(0, ge=0)
