"""One cache of renders, keyed by the ISP's state, the setting, the capture and the take."""
