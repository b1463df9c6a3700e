"""Lets the official vLLM wheel run on a CPU, with arithmetic in place of a model.

Its front ends, `AsyncLLM`, core and scheduler are real. `site/` registers the platform.
"""


def platform():
    return "tests.support.weightless.device.WeightlessPlatform"
