"""SSJL's Table 4: three-channel images against the wavelet transform alone, with every label.

python -m jaxfault.main --config=ssjl_table4 --workdir=out --config.data.dir=CWRU
"""

from ml_collections import ConfigDict

from jaxfault.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.dataset = "cwru"
    config.data.split = "random"
    config.size = "paper"
    config.net.classifier = "whole_map"
    config.methods = ("ssjl", "ssjl_cwt_sc", "ssjl_cwt_mc")
    config.labels_per_class = (-1,)
    return config
