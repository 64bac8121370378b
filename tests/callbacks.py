"""Hydra callbacks that put a Slurm job in a state that chance would seldom give."""

import os
import time

from hydra.experimental.callback import Callback


class Dawdle(Callback):
    """Keeps the job busy until it is stopped, without using the processor."""

    def on_job_start(self, config, **_):
        from retrodict.infer.algorithms.chain import Chain

        step = Chain.step

        def slow_step(chain):
            time.sleep(3 * (chain.state["tally"]["count"] > 2))
            step(chain)

        if "SLURM_RESTART_COUNT" not in os.environ:
            Chain.step = slow_step


class DisagreeOnShards(Callback):
    """JAX lists an array's shards in the order of a set. Here each task lists its own first."""

    def on_job_start(self, config, **_):
        from jax._src.array import ArrayImpl

        listed = ArrayImpl.global_shards.fget
        ArrayImpl.global_shards = property(lambda array: sorted(listed(array), key=lambda shard: shard.data is None))
