"""Devices, processes, memory and Slurm."""
