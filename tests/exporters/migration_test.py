"""Packages that need no download run unedited after install(). scripts/check_migration has the rest."""

import pytest

from scripts.benchmarks import client_packages
from scripts.benchmarks.migration import compare, on_both_engines


@pytest.mark.parametrize("make_job", [client_packages.magika, client_packages.rapidocr])
def test_a_package_gives_the_answers_that_it_does_on_onnx_runtime(make_job):
    with on_both_engines(make_job) as both:
        compare(both)
