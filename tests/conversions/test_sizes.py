"""Positions and input channels, against torch's own arithmetic."""

import pytest
import torch
from torch import nn
from torch.nn.functional import interpolate

from tests.conversions.layers import converted, kinds
from tests.fixes.proofs import fixed, load, refused
from tests.models import save


def vit(patches=16, registers=0, channels=3, width=8, classes=17):
    shapes = {
        "cls_token": (1, 1, width),
        **({"reg_token": (1, registers, width)} if registers else {}),
        "pos_embed": (1, 1 + registers + patches, width),
        "patch_embed.proj.weight": (width, channels, 2, 2),
        "head.weight": (classes, width),
    }
    return {name: torch.randn(shape) for name, shape in shapes.items()}


def reader(positions):
    return nn.ModuleDict({"wte": nn.Embedding(30, 4), "wpe": nn.Embedding(positions, 4)})


@pytest.mark.parametrize(("was", "now", "registers"), [(4, 7, 0), (9, 4, 4)])
def test_a_grid_is_interpolated_as_torch_does(was, now, registers):
    old = vit(was**2, registers)
    got = converted(old, vit(now**2, registers), "interpolate", lossy=True)["pos_embed"][0]
    tokens, grid = old["pos_embed"][0].split([1 + registers, was**2])
    wanted = interpolate(grid.T.reshape(1, 8, was, was), size=now, mode="bicubic").reshape(8, -1).T
    torch.testing.assert_close(got, torch.cat([tokens, wanted]))


def test_a_grid_with_axes_of_its_own_is_interpolated():
    old = torch.randn(1, 4, 6, 8)
    got = converted({"pos_embed": old}, {"pos_embed": torch.zeros(1, 5, 3, 8)}, "interpolate", lossy=True)
    wanted = interpolate(old.movedim(3, 1), size=(5, 3), mode="bicubic").movedim(1, 3)
    torch.testing.assert_close(got["pos_embed"], wanted)


def test_a_text_s_positions_are_a_line_though_their_number_is_a_square():
    old = reader(16)
    got = converted(old, reader(64), "interpolate", lossy=True)["wpe.weight"]
    torch.testing.assert_close(got, interpolate(old.wpe.weight.T[None], size=64, mode="linear")[0].T)


def test_a_shorter_text_keeps_its_positions():
    old = reader(16)
    assert torch.equal(converted(old, reader(9), "interpolate", lossy=True)["wpe.weight"], old.wpe.weight[:9])


@pytest.mark.parametrize("change", [{"patches": 24}, {"classes": 26}, {"width": 12}])
def test_other_sizes_are_no_conversion(change):
    assert kinds(refused(save("old.pt", vit()), save("new.pt", vit(**change)))) == [None]


@pytest.mark.parametrize(
    ("was", "now", "as_new", "as_old"),
    [
        (3, 1, lambda x: x[:, :1], lambda x: x[:, :1].expand(-1, 3, -1, -1)),
        (1, 3, lambda x: x[:, :3], lambda x: x[:, :3].mean(1, keepdim=True)),
        (3, 4, lambda x: x, lambda x: x[:, :3]),
        (4, 3, lambda x: x[:, :3], lambda x: x * torch.tensor([1, 1, 1, 0]).view(4, 1, 1)),
    ],
)
def test_a_first_convolution_sees_the_same_picture(was, now, as_new, as_old):
    old, new = (nn.Sequential(nn.Conv2d(channels, 6, 3), nn.Conv2d(6, 5, 3)) for channels in (was, now))
    converted(old, new, "channels", lossy=True)
    picture = torch.randn(2, 4, 7, 7)
    torch.testing.assert_close(new(as_new(picture)), old(as_old(picture)))


def test_other_groups_in_a_later_convolution_are_no_channels():
    old, new = (nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 6, 3, groups=n)) for n in (1, 2))
    assert kinds(refused(save("old.pt", old), save("new.pt", new))) == [None]


def test_saved_settings_follow_and_stale_moments_go():
    weights = {name: nn.Parameter(tensor) for name, tensor in vit().items()}
    optimizer = torch.optim.Adam(weights.values())
    sum(tensor.sum() for tensor in weights.values()).backward()
    optimizer.step()
    config = {"img_size": 8, "in_chans": 3, "depth": 3}
    old = {"model": weights, "config": config, "optimizer": optimizer.state_dict()}
    fixed(save("old.pt", old), save("new.pt", vit(49, channels=1)))
    assert load("out.pt")["config"] == {"img_size": 14, "in_chans": 1, "depth": 3}
    assert list(load("out.pt")["optimizer"]["state"]) == [0, 3]
