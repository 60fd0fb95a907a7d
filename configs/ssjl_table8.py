"""SSJL's Table 8: 3 to 6,000 labels on MFPT's three classes.

python -m jaxfault.main --config=ssjl_table8 --workdir=out --config.data.dir=MFPT
"""

from ml_collections import ConfigDict

from jaxfault.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.dataset = "mfpt"
    config.data.split = "random"
    config.data.hop = 112  # at 225, the baselines have too few windows for the last column
    config.size = "paper"
    config.net.classifier = "whole_map"
    config.methods = ("ssjl", "cnn", "dae")
    config.labels_per_class = (1, 2, 10, 20, 50, 200, 1000, 2000)
    return config
