"""Metrics, and the objectives that are weighted sums of them. A new metric is one class and one line here."""

METRICS = {
    "mse": "isptune.objectives.pixels:Mse",
    "psnr": "isptune.objectives.pixels:Psnr",
    "l1": "isptune.objectives.pixels:L1",
    "ssim": "isptune.objectives.ssim:Ssim",
    "lpips": "isptune.objectives.lpips:Lpips",
    "delta_e": "isptune.objectives.delta_e:DeltaE",
    "detail": "isptune.objectives.chart:Detail",
    "color_accuracy": "isptune.objectives.chart:ColorAccuracy",
    "zipper": "isptune.objectives.chart:Zipper",
    "moire": "isptune.objectives.chart:Moire",
    "map": "isptune.objectives.detection:MeanAveragePrecision",
    "soft_map": "isptune.objectives.detection:SoftMap",
    "mota": "isptune.objectives.tracking:Mota",
    "idf1": "isptune.objectives.tracking:Idf1",
    "id_switches": "isptune.objectives.tracking:IdentitySwitches",
}
