"""Compiles each stage once, and keeps the executables on disk."""
