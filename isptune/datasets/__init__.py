"""Datasets. Each is a subclass of `base.Dataset` and a line in this table, which gives its key."""

DATASETS = {
    "manifest": "isptune.datasets.manifest:Manifest",
    "samples": "isptune.datasets.samples:Samples",
    "sidd": "isptune.datasets.sidd:Sidd",
}
