"""Shots to train MetaISP on. Each source is a subclass of `base.Source` and a line in this table."""

SOURCES = {
    "simulated": "isptune.metaisp.sources.simulated:Simulated",
    "manifest": "isptune.metaisp.sources.manifest:Manifest",
    "camera_jpeg": "isptune.metaisp.sources.camera_jpeg:CameraJpeg",
    "metaisp": "isptune.metaisp.sources.published:MetaIspLayout",
    "zurich": "isptune.metaisp.sources.published:Zurich",
}
