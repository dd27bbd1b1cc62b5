"""Models of an ISP that are cheap to query. A new one for the closed loop is a `Proxy` and a line here."""

PROXIES = {"kernel": "isptune.proxies.kernel.proxy:KernelProxy"}
