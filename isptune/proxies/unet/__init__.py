"""The method of Tseng and others (2019): train a U-Net on random settings, then descend on it."""

from isptune.proxies.unet.fit import PROXY_FILE, fit_proxy
from isptune.proxies.unet.search import optimize_proxy

__all__ = ["PROXY_FILE", "fit_proxy", "optimize_proxy"]
