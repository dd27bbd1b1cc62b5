"""The proxy that carries over: how a change of setting changes any picture, learned from a run's renders."""
