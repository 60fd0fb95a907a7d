"""SSJL's Table 5: 10 to 10,000 labels on CWRU's ten classes.

python -m jaxfault.main --config=ssjl_table5 --workdir=out --config.data.dir=CWRU
"""

from ml_collections import ConfigDict

from jaxfault.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.dataset = "cwru"
    config.data.split = "random"
    config.data.hop = 160  # at 225, the healthy class has too few windows for the last column
    config.size = "paper"
    config.net.classifier = "whole_map"
    config.methods = ("ssjl", "cnn", "dae")
    config.labels_per_class = (1, 2, 5, 20, 100, 400, 1000)
    return config
