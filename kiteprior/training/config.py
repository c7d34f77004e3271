"""The path at which 0.2 kept the settings that `train` takes and a `Run` holds."""

from kiteprior.learning.config import Config, FinetuneConfig, PretrainConfig, RuntimeConfig, load_config

__all__ = ["Config", "FinetuneConfig", "PretrainConfig", "RuntimeConfig", "load_config"]
