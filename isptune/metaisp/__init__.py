"""MetaISP (Souza and Heidrich 2023): one network that develops a RAW file in several devices' looks."""

STAGES = {
    "align_model": "isptune.metaisp.prepare:align",
    "pretrain": "isptune.metaisp.fit:pretrain",
    "finetune": "isptune.metaisp.fit:finetune",
    "evaluate_model": "isptune.metaisp.evaluate:evaluate",
}
"""Each DVC stage's function. It takes the model's options and its folder, such as data/metaisp."""
ALIGNED, PRETRAINED, MODEL = "aligned", "pretrained.safetensors", "model.safetensors"
