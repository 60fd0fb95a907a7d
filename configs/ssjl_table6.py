"""SSJL's Table 6: 100 labels and 100 to 10,000 unlabelled windows on CWRU.

python -m jaxfault.main --config=ssjl_table6 --workdir=out --config.data.dir=CWRU
"""

from ml_collections import ConfigDict

from jaxfault.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.dataset = "cwru"
    config.data.split = "random"
    config.size = "paper"
    config.net.classifier = "whole_map"
    config.methods = ("ssjl",)
    config.labels_per_class = (10,)
    config.unlabelled = (100, 200, 500, 2000, 5000, 10_000)
    return config
