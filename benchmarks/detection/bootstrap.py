"""COCO's mAP for many resamplings of the photos, from one matching of the boxes."""

from itertools import groupby

import numpy as np

from isptune.detection.average_precision import coco_evaluation


def _average_precisions(images, counts, recalls):
    """One class's AP for each row of `counts`. NaN where a row draws none of its objects."""
    objects = counts[:, [i["image_id"] for i in images]] @ [np.sum(i["gtIgnore"] == 0) for i in images]
    order = np.argsort(-np.concatenate([i["dtScores"] for i in images]), kind="stable")
    drawn = counts[:, [i["image_id"] for i in images for _ in i["dtScores"]]][:, order]
    matched, ignored = (
        np.hstack([i[key] for i in images])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
    )
    total = np.zeros(len(counts))
    for hit, counted in zip(matched & ~ignored, ~ignored, strict=True):  # Each threshold of IoU.
        found, ranks = drawn[:, hit].cumsum(axis=1), (drawn * counted).cumsum(axis=1)[:, hit]
        best = np.maximum.accumulate((found / ranks.clip(1))[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(recalls, found / objects.clip(1)[:, None], side="right")
        total += (best * np.diff(reached, prepend=0)).sum(axis=1)
    return np.where(objects > 0, total / len(matched) / len(recalls), np.nan)


def resampled_maps(truths, found, counts):
    """`counts` says how often each resampling draws each photo. A row of ones gives pycocotools' mAP."""
    evaluation = coco_evaluation(truths, found)
    classes = groupby(filter(None, evaluation.evalImgs), lambda image: image["category_id"])
    each = [_average_precisions(list(images), counts, evaluation.params.recThrs) for _, images in classes]
    return np.nanmean(each, axis=0)
