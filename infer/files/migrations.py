"""Brings what an earlier release stored up to today's format."""

import numpy as np

from .hdf5 import Tree


def current_checkpoint(checkpoint: Tree, version: int) -> Tree:
    if version < 2:  # Chains had no speed for each cell, which is as if all were equally rough.
        for chain in checkpoint.get("chains", {}).values():
            if "coordinates" in chain:
                chain["coordinates"]["roughness"] = np.ones_like(chain["coordinates"]["centre"])
    return checkpoint
