"""Datasets. Each is a subclass of `base.Dataset` and a line in this table, which gives its key."""

DATASETS = {
    "burst": "isptune.datasets.burst:Burst",
    "add_noise": "isptune.datasets.add_noise:AddNoise",
    "camera_jpeg": "isptune.datasets.camera_jpeg:CameraJpeg",
    "charts": "isptune.datasets.charts:Charts",
    "chart": "isptune.datasets.monitor:ChartCaptures",
    "colorchecker": "isptune.datasets.charts:ColorChecker",
    "looks": "isptune.datasets.looks:Looks",
    "manifest": "isptune.datasets.manifest:Manifest",
    "planted": "isptune.datasets.planted:Planted",
    "samples": "isptune.datasets.samples:Samples",
    "sidd": "isptune.datasets.sidd:Sidd",
    "coco": "isptune.datasets.coco:Coco",
    "yolo": "isptune.datasets.yolo:Yolo",
    "mot": "isptune.datasets.mot:Mot",
}
