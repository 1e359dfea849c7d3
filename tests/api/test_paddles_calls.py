"""A call that Paddle documents means the same here, or says that it does not."""

import numpy as np
import pytest
from meshes import S0, R, leaf, mesh

import gradsmith as gs
import gradsmith.distributed as dist
import gradsmith.nn.functional as F
from gradsmith import nn

pytestmark = pytest.mark.filterwarnings("error")
IMAGES = np.arange(48.0).reshape(2, 2, 3, 4)


def test_dropout_takes_both_orders_of_arguments():
    def options(layer):
        return layer.inplace, layer.axis, layer.mode

    assert options(nn.Dropout(0.5, False)) == (False, None, "upscale_in_train")
    assert options(nn.Dropout(0.5, True, 1, "downscale_in_infer"))[:2] == (True, 1)
    assert options(nn.Dropout(0.5, 0, "downscale_in_infer")) == (False, 0, "downscale_in_infer")
    x = gs.ones([200])
    assert F.dropout(x, 0.25, None, False, False, "downscale_in_infer")[0] == 0.75
    assert nn.Dropout(0.5, True)(x) is x and set(x.tolist()) == {0, 2}
    with pytest.warns(UserWarning, match="axis=False"):
        F.dropout(x, 0.5, False)


def test_dropout_in_place_passes_its_gradient():
    w = leaf(np.ones(50))
    out = F.dropout(w * 1, inplace=True)
    out.sum().backward()
    assert w.grad.tolist() == out.tolist()


def test_max_norm_is_not_taken_for_sparse():
    ids, table = gs.to_tensor([1]), gs.eye(2)
    assert F.embedding(ids, table, None, True).tolist() == [[0, 1]]
    for norm in (0.5, 1.0, 2):
        with pytest.raises(TypeError, match="max_norm"):
            F.embedding(ids, table, None, norm)
    with pytest.warns(UserWarning, match="max_norm"):
        F.embedding(ids, table, None, 1)


def test_cumsum_in_place_asks_for_its_axis():
    with pytest.warns(UserWarning, match="without an axis"):
        assert gs.ones([2, 2]).cumsum_().tolist() == [[1, 2], [1, 2]]
    assert gs.ones([2, 2]).cumsum_(-1).tolist() == [[1, 2], [1, 2]]
    assert gs.cumsum_(gs.ones([2, 2]), None).tolist() == gs.ones([4]).cumsum_().tolist()


def test_assign_neither_truncates_nor_broadcasts_in_silence():
    assert gs.assign([1, 2], gs.zeros([2])).tolist() == [1, 2]
    for source, output in [([1.5], gs.zeros([1], "int64")), (gs.ones([2]), gs.zeros([3, 2]))]:
        with pytest.warns(UserWarning, match="keeps its dtype and shape"):
            gs.assign(source, output)


def test_a_0d_tensor_formats_as_its_number():
    x = leaf([1, 2], mesh([0, 1]), [S0])
    assert f"{leaf(0.5)} {gs.to_tensor(3)} {x.mean()} {x.mean():.2f}" == "0.5 3 1.5 1.50"
    with dist.record_comms() as record:
        assert f"{leaf(0.5, mesh([0, 1]), [R])}" == "0.5" and f"{x}" == repr(x)
    assert not record.events
    with dist.dry_run():
        assert "no data" in f"{gs.ones([2]).sum()}"


@pytest.mark.parametrize(
    ("shape", "pad", "widths"),
    [
        ((2, 3), [1, 0], [(0, 0), (1, 0)]),
        ((2, 3, 4), [1, 2, 0, 1], [(0, 0), (0, 1), (1, 2)]),
        ((2, 3), [1, 0, 0, 2], [(1, 0), (0, 2)]),
    ],
)
def test_fewer_pads_than_dims_go_to_the_last_ones(shape, pad, widths):
    assert F.pad(gs.ones(shape), pad).tolist() == np.pad(np.ones(shape), widths).tolist()


def test_other_spellings_of_arguments():
    x = gs.to_tensor(IMAGES / 20)
    assert nn.GELU("tanh")(x).tolist() == F.gelu(x, True).tolist() != F.gelu(x).tolist()
    assert F.gelu(x, "none").tolist() == F.gelu(x).tolist()
    assert F.adaptive_avg_pool2d(x, [None, 2]).shape == [2, 2, 3, 2]
    assert F.adaptive_avg_pool2d(x, [1, None], "NHWC").shape == [2, 1, 3, 4]
    assert nn.MaxPool2D(2, 2, 0, False, True)(x).shape == [2, 2, 2, 2]
    assert F.nll_loss(gs.eye(2), gs.to_tensor([[0], [0]])) == -0.5
    with pytest.raises(ValueError, match="return_mask"):
        F.max_pool2d(x, 2, 2, 0, True, data_format="NHWC")


def test_batch_norm_follows_the_attributes_that_scripts_set():
    layer, x = nn.BatchNorm2D(2), gs.to_tensor(IMAGES, "float32")
    layer._use_global_stats = True
    layer(x)
    assert layer._mean.tolist() == [0, 0]
    layer._use_global_stats, layer._momentum = None, 0.0
    layer(x)
    assert layer._mean.tolist() == IMAGES.mean((0, 2, 3)).tolist()


def test_an_initializer_may_define_only_its_call():
    class Twos(nn.initializer.Initializer):
        def __call__(self, param, block=None):
            param.set_value(gs.full(param.shape, 2))

    assert nn.Linear(1, 2, Twos()).weight.tolist() == [[2, 2]]


def test_a_schedule_can_be_moved_and_can_report(capsys):
    class Rising(gs.optimizer.lr.LRScheduler):
        def get_lr(self):
            return self.base_lr * self.last_epoch

    schedule = Rising(0.5, -1, True)
    schedule.last_epoch = 5
    schedule.step()
    assert schedule() == 3 and "epoch 6 is 3.0" in capsys.readouterr().out


def test_small_members_of_a_tensor():
    x = leaf(IMAGES)
    assert (x.ndimension(), gs.rank(x), x.element_size(), x.place) == (4, 4, 8, gs.CPUPlace())
    assert x.to("cpu") is x.to("float64") is x.contiguous() is x and x.gradient() is None
    assert x.to("float32").dtype == x.to("cpu", "float32").dtype == x.to(gs.ones([])).dtype == "f4"
    assert np.from_dlpack(x.T.contiguous()).flags.c_contiguous
    x.T.contiguous().to("float32").sum().backward()
    assert (x.gradient() == 1).all()
    with pytest.raises(ValueError, match="'cpu' only"):
        x.to("gpu", "float32")
