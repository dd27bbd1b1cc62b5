import numpy as np
import pytest
import torch
from scipy.ndimage import convolve

from isptune.bayer import mosaic
from isptune.metaisp.blocks import Haar
from isptune.metaisp.fit import Loss, flipped, forward
from isptune.metaisp.guide import Guide
from isptune.metaisp.network import MetaIsp
from isptune.metaisp.options import LossOptions, NetworkOptions
from isptune.metaisp.scene import Scene


def batch_of(count=2, side=32, thumbnail=32):
    torch.manual_seed(0)
    return {
        "mosaic": torch.rand(count, 1, side, side) / 2,
        "thumbnail": torch.rand(count, 4, thumbnail, thumbnail) / 2,
        "target": 0.9 * torch.rand(count, 3, side, side),
        "mask": torch.ones(count, 1, side, side, dtype=torch.bool),
        "gains": torch.tensor([2.0, 1, 1, 1.5]).expand(count, -1),
        "wanted_gains": torch.tensor([2.4, 1, 1, 1.1]).expand(count, -1),
        "matrix": torch.eye(3).expand(count, 3, 3),
        "settings": torch.tensor([400, 0.02]).expand(count, -1),
        "look": torch.eye(3)[:count],
        "box": torch.tensor([0.1, 0.2, 0.4, 0.5]).expand(count, -1),
    }


def stirred(network):
    """Layers that start at zero would hide what lies before them."""
    with torch.no_grad():
        for weights in network.parameters():
            if not weights.any():
                weights.normal_(0, 0.05)
    return network


def test_the_paper_size_has_the_papers_weights_and_learns():
    network = MetaIsp(NetworkOptions(size="paper", illuminant=True, guide=False), 3)
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(6.4e6, rel=0.05)
    batch, loss = batch_of(1, 64, 64), Loss(LossOptions(), illuminant=True)
    before = loss(forward(network, batch), batch)
    before.backward()
    torch.optim.Adam(network.parameters(), 1e-5).step()
    with torch.no_grad():
        assert loss(forward(network, batch), batch) < before


@pytest.mark.parametrize(
    "settings",
    [{"illuminant": True}, {"attention": "channel", "scene": False}, {"illuminant": True, "guide": False}],
)
def test_every_weight_and_input_takes_part(settings):
    network, batch = stirred(MetaIsp(NetworkOptions(**settings), 2)), batch_of()
    batch["look"] = torch.eye(2)
    inputs = ("mosaic", "thumbnail", "gains", "settings", "look", "box")
    batch |= {name: batch[name].clone().requires_grad_() for name in inputs}
    forward(network, batch)[0].square().mean().backward()
    idle = [name for name, w in network.named_parameters() if w.grad is None or not w.grad.any()]
    assert not idle
    assert all(batch[name].grad.nan_to_num().any() for name in inputs)


def test_the_estimated_white_balance_is_the_one_that_the_picture_has():
    network, batch = MetaIsp(NetworkOptions(illuminant=True), 3), batch_of()
    batch["mosaic"][..., :8, :8] = 0
    factors = torch.tensor([0.7, 1, 1, 1.2])
    expected = forward(network, batch | {"gains": batch["gains"] * factors})[0]
    network.illuminant.last.bias.detach().copy_(factors.log())
    picture = forward(network, batch)[0]
    torch.testing.assert_close(picture, expected)
    older = MetaIsp(NetworkOptions(illuminant=True), 3, steered=False)
    older.load_state_dict(network.state_dict(), strict=False)
    assert not torch.allclose(forward(older, batch)[0], expected, atol=0.01)
    picture.mean().backward()
    assert network.illuminant.last.bias.grad.isfinite().all(), "black pixels must not spoil the gradient"


def test_haar_is_orthonormal_with_the_mean_first():
    x, haar = torch.rand(1, 3, 4, 6), Haar(3)
    bands = haar.down(x)
    torch.testing.assert_close(haar.up(bands), x)
    torch.testing.assert_close(bands[:, :3], 2 * torch.nn.functional.avg_pool2d(x, 2))


def test_the_scene_branch_is_timms_xcit_from_its_first_weights_to_its_results():
    from timm.models.xcit import Xcit

    torch.manual_seed(0)
    ours = Scene(32, 2, 2, 10)
    torch.manual_seed(0)
    theirs = Xcit(in_chans=4, num_classes=10, embed_dim=32, depth=2, num_heads=4, cls_attn_layers=2)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=0, rtol=0)
    for weights in theirs.parameters():
        weights.detach().add_(0.2 * torch.randn_like(weights))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    thumbnails = torch.rand(2, 4, 64, 96)
    torch.testing.assert_close(ours.head(ours(thumbnails)), theirs(thumbnails), atol=1e-4, rtol=0)


def test_the_plain_rendering_is_malvars_demosaicing():
    raw = np.random.default_rng(0).uniform(0.4, 0.6, (8, 8)).astype(np.float32)
    planes = torch.nn.functional.pixel_unshuffle(torch.tensor(raw)[None, None], 2)
    rgb = Guide(4).plain(planes, torch.ones(1, 4), torch.eye(3)[None], torch.ones(1))[0][0].numpy() ** 2.2
    np.testing.assert_allclose(mosaic(rgb.transpose(1, 2, 0), "RGGB"), raw, atol=1e-5)
    # Figure 2 of Malvar, He and Cutler: red at a green pixel in a red row.
    kernel = [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1], [0, -1, 0, -1, 0], [0, 0, 0.5, 0, 0]]
    expected = convolve(raw, np.array(kernel) / 8, mode="mirror")
    np.testing.assert_allclose(rgb[0, ::2, 1::2], expected[::2, 1::2], atol=1e-5)


@pytest.mark.parametrize("axis", [1, 2])
def test_a_flip_keeps_the_mosaic_rggb_and_in_register_with_its_target(axis):
    example = {name: tensor[0] for name, tensor in batch_of().items()}
    example["mosaic"] = torch.tensor(mosaic(example["target"].permute(1, 2, 0).numpy(), "RGGB"))[None]
    example["mask"] = example["target"][:1] > 0.5
    result = flipped(example, axis)
    np.testing.assert_array_equal(
        result["mosaic"][0], mosaic(result["target"].permute(1, 2, 0).numpy(), "RGGB")
    )
    assert torch.equal(result["mask"], result["target"][:1] > 0.5)
    assert torch.equal(result["target"].select(axis, 0), example["target"].select(axis, 30))
    expected = [0.6, 0.2, 0.9, 0.5] if axis == 1 else [0.1, 0.5, 0.4, 0.8]
    assert result["box"].tolist() == pytest.approx(expected)


def test_frozen_statistics_stay_while_the_weights_still_learn():
    for frozen in (True, False):
        network = stirred(MetaIsp(NetworkOptions(), 3))
        network.frozen = frozen
        forward(network.train(), batch_of())[0].mean().backward()
        norms = [m for m in network.modules() if isinstance(m, torch.nn.BatchNorm2d)]
        assert [bool(norm.running_mean.any()) for norm in norms] == [not frozen] * 5
        assert norms[0].weight.grad.any()


def test_the_loss_is_equation_4():
    batch = batch_of()
    output = batch["target"] + 0.05, batch["gains"]
    assert Loss(LossOptions(ssim=0), illuminant=False)(output, batch) == pytest.approx(0.05)
    assert Loss(LossOptions(ssim=0), illuminant=True)(output, batch) == pytest.approx(0.05 + 0.1 * 0.2)
    batch["wanted_gains"] = torch.zeros(2, 4)
    assert Loss(LossOptions(ssim=0), illuminant=True)(output, batch) == pytest.approx(0.05)


def test_no_loss_sees_masked_pixels_and_vgg_sees_blur():
    batch = batch_of(1, 64)
    batch["mask"][..., 40:] = False
    loss = Loss(LossOptions(vgg=1, net="vgg16"), illuminant=False)
    spoiled = torch.where(batch["mask"], batch["target"], 1 - batch["target"])
    assert loss((spoiled, batch["gains"]), batch) == pytest.approx(0, abs=1e-5)
    blurred = torch.nn.functional.avg_pool2d(batch["target"], 5, 1, 2), batch["gains"]
    assert loss(blurred, batch) > Loss(LossOptions(), illuminant=False)(blurred, batch) + 0.01
