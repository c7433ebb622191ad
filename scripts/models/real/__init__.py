"""Checks caffe2_lite on real models and real input, with rewrites on and off. docs/models.md describes each check."""
