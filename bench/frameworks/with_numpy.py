"""NumPy, as a peer for matrix products."""

import numpy as np

from bench.frameworks import Call
from bench.suites import Product, Work


class NumPy:
    def settings(self, work: Work) -> list[str]:
        return ["default"]

    def build(self, work: Work, setting: str) -> Call:
        assert isinstance(work, Product)
        rng = np.random.default_rng(0)
        a, b = work.oriented(*(rng.standard_normal(s, np.float32) for s in work.stored_shapes))
        return lambda: a @ b

    def synchronize(self, last_result: object) -> None:
        pass

    def gpu_name(self) -> None:
        return None

    def describe(self) -> dict[str, object]:
        try:
            from threadpoolctl import threadpool_info
        except ImportError:
            return {}
        keys = ("internal_api", "version", "architecture", "num_threads")
        return {"blas": [{key: pool.get(key) for key in keys} for pool in threadpool_info()]}
