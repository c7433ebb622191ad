"""The model zoo: exporters of the benchmark models, test cases, and checks of real models."""
