"""The checks of the CUDA device that scripts/gpu_bundle packs."""
