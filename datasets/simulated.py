import numpy as np

from benchmark_utils.bilevel_dataset import BilevelDataset
from benchmark_utils.devices import require_memory
from benchmark_utils.parameters import NON_NEGATIVE, POSITIVE, InputError, integer
from benchmark_utils.problems.task import Task
from benchmark_utils.tasks.quadratic import Spectra, quadratic_task

CURVATURES = ("L_inner_inner", "L_inner_outer", "L_outer_inner", "L_outer_outer")
SIZES = ("n_samples_inner", "n_samples_outer", "dim_inner", "dim_outer")


class Dataset(BilevelDataset):
    """A generated quadratic problem with prescribed spectra and a closed-form solution."""

    name = "simulated"
    parameters = {
        "n_samples_inner": [1024],
        "n_samples_outer": [1024],
        "dim_inner": [100],
        "dim_outer": [100],
        "mu_inner": [0.1],
        "L_inner_inner": [1.0],
        "L_inner_outer": [1.0],
        "L_outer_inner": [1.0],
        "L_outer_outer": [1.0],
        "L_cross_inner": [0.1],
        "L_cross_outer": [0.1],
        "random_state": [0],
    }
    rules = {
        **dict.fromkeys(SIZES, integer(1)),
        **dict.fromkeys(("mu_inner", *CURVATURES), POSITIVE),
        **dict.fromkeys(("L_cross_inner", "L_cross_outer"), NON_NEGATIVE),
    }
    max_calls = 2 * 10**7
    test_config = {"n_samples_inner": 101, "n_samples_outer": 75, "dim_inner": 7, "dim_outer": 3}

    def get_task(self, rng: np.random.Generator) -> Task:
        for name in CURVATURES:
            if getattr(self, name) < self.mu_inner:
                raise InputError(
                    f"{name}={getattr(self, name)} is not allowed; it must be at least "
                    f"mu_inner={self.mu_inner}."
                )
        n, m, dim_z, dim_x = (getattr(self, name) for name in SIZES)
        entries = (6 * (n + m) + 4 * (dim_z + dim_x)) * (dim_z + dim_x)
        require_memory(8 * entries, "the problem", f"Lower {', '.join(SIZES)}.")
        spectra = (
            Spectra(self.L_inner_inner, self.L_inner_outer, self.L_cross_inner),
            Spectra(self.L_outer_inner, self.L_outer_outer, self.L_cross_outer),
        )
        return quadratic_task((n, m), (dim_z, dim_x), self.mu_inner, spectra, rng)
