"""`isptune explore`: a local page whose sliders preview a run's settings without the ISP."""
