"""A Hydra callback that keeps a Slurm job busy until it is stopped, without using the processor."""

import os
import time

from hydra.experimental.callback import Callback


class Dawdle(Callback):
    def on_job_start(self, config, **_):
        from retrodict.infer.algorithms.chain import Chain

        step = Chain.step

        def slow_step(chain):
            time.sleep(3 * (chain.state["tally"]["count"] > 2))
            step(chain)

        if "SLURM_RESTART_COUNT" not in os.environ:
            Chain.step = slow_step
