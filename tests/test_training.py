import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import MinMaxScaler
from torch.nn import functional
from torch.testing import assert_close

from support import make_data, run, training_set
from zslbench.support import memory, progress
from zslbench.training import (
    Adam,
    MinMax,
    Scaled,
    Tally,
    class_folds,
    fit_softmax,
    held,
    linear,
    precision,
    product,
    ramp,
    run_epochs,
    scaling,
    top1,
)

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@given(st.integers(1, 70), st.integers(1, 20))
def test_an_epoch_covers_every_row_in_batches_of_one_size(rows, size):
    batches = []
    run_epochs(
        lambda batch, epoch: batches.append(batch.tolist()), rows, epochs=1, batch_size=size, device=CPU
    )
    assert {row for batch in batches for row in batch} == set(range(rows))
    assert {len(set(batch)) for batch in batches} == {min(size, rows)}
    assert len(batches) == -(-rows // size)


def test_the_loop_reports_into_the_enclosing_span():
    heard = set()
    with (
        progress.listening(lambda fraction, label: heard.add((fraction, label))),
        progress.span(0.5, 1, "late"),
    ):
        run_epochs(lambda batch, epoch: None, 4, epochs=2, batch_size=2, device=CPU)
    assert heard == {(0, ""), (0.5, "late"), (0.75, "late"), (1, "late"), (1, "")}


def test_ramp():
    assert [ramp(at, 2, 6) for at in (0, 2, 3, 6, 9)] == [0, 0, 0.25, 1, 1]


@pytest.mark.parametrize("shape", [(3, 5, 2), (70, 300, 260)])
@pytest.mark.parametrize(
    "layout", [lambda t: t, lambda t: t.T.contiguous().T, lambda t: t.repeat(1, 2)[:, ::2]]
)
def test_product_equals_torch_to_the_second_derivative(shape, layout):
    rows, inputs, outputs = shape
    values = (
        layout(torch.randn(rows, inputs)),
        layout(torch.randn(outputs, inputs)) / 20,
        torch.randn(outputs),
    )

    def derivatives(function):
        leaves = [value.detach().requires_grad_() for value in values]
        result = function(*leaves)
        first = torch.autograd.grad(result.tanh().sum(), leaves, create_graph=True)
        return result, *first, *torch.autograd.grad(first[0].square().sum(), leaves)

    assert_close(derivatives(product), derivatives(functional.linear), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"amsgrad": True}, {"betas": (0.5, 0.9), "weight_decay": 0.1}])
def test_adam_equals_torch(options):
    ours = torch.randn(5, 4, requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    fused, plain = Adam([ours], 0.05, **options), torch.optim.Adam([theirs], 0.05, **options)
    for _ in range(30):
        other = torch.randn(4, 5)
        fused.minimise((ours.T * other).sin().sum())  # its gradient comes transposed
        plain.zero_grad()
        (theirs.T * other).sin().sum().backward()
        plain.step()
    assert_close(ours, theirs)


def test_frozen_weights_withstand_momentum_and_decay():
    weight = torch.randn(3, 4, requires_grad=True)
    optimiser, mask = Adam([weight], 0.1, weight_decay=0.1), torch.tensor([True, False, False, True])
    optimiser.minimise(weight.sum())
    before = weight.detach().clone()
    optimiser.freeze({weight: mask})
    optimiser.minimise(weight.sum())
    assert torch.equal(weight == before, mask.expand(3, 4))


def test_min_max_equals_scikit_learn_with_a_constant_column():
    train, test = torch.randn(20, 4).index_fill(1, torch.tensor([2]), 3.0), torch.randn(9, 4)
    assert_close(MinMax(train)(test).numpy(), MinMaxScaler().fit(train.numpy()).transform(test.numpy()))


def test_the_softmaxs_written_gradient_equals_autograd():
    features, labels = torch.randn(40, 6), torch.arange(40) % 4
    options = {"batch_size": 64, "learning_rate": 0.01}
    torch.manual_seed(1)
    ours = fit_softmax(features, labels, 4, epochs=25, **options)
    torch.manual_seed(1)
    theirs = fit_softmax(features, labels, 4, epochs=0, **options).requires_grad_()
    optimiser = torch.optim.Adam(theirs.parameters(), 0.01, betas=(0.5, 0.999))
    for _ in range(25):
        optimiser.zero_grad()
        functional.cross_entropy(theirs(features), labels).backward()
        optimiser.step()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-4)


def test_rmsprop_equals_torch():
    ours = torch.randn(5, 4, requires_grad=True)
    theirs = ours.detach().clone().requires_grad_()
    fused, plain = Adam.rmsprop([ours], 0.01), torch.optim.RMSprop([theirs], 0.01)
    for _ in range(30):
        fused.minimise(ours.sin().sum())
        plain.zero_grad()
        theirs.sin().sum().backward()
        plain.step()
    assert_close(ours, theirs)


def test_moments_in_chunks_keep_a_small_spread_under_a_large_mean():
    features, labels, tally = 1000 + torch.randn(300, 270), torch.randint(3, (300,)), Tally(4)
    for chunk in zip(features.split(70), labels.split(70), strict=True):
        tally.add(*chunk)
    found, exact = tally.moments(), features.double()
    assert_close(found.gram, exact.T @ exact, atol=0.5, rtol=0)  # of entries near 3e8
    assert_close(found.sums, functional.one_hot(labels, 4).double().T @ exact, atol=1e-3, rtol=0)
    assert found.counts.tolist() == labels.bincount(minlength=4).tolist()


@pytest.mark.parametrize(("classes", "folds"), [(3, 0), (4, 2), (7, 3), (16, 5)])
def test_class_folds_hold_out_each_class_once_with_its_own_rows(classes, folds):
    train = training_set(make_data(seen=classes))
    found = list(class_folds(train))
    assert len(found) == folds
    assert not found or sum(fold.held for fold in found).eq(1).all()
    for fold in found:
        held, (kept, rows), is_held = fold.held_part(), fold.kept_part(), fold.held[train.labels]
        described = train.classes.semantics[train.labels]
        assert torch.equal(held.features, train.features[is_held])
        assert torch.equal(held.classes.semantics[held.labels], described[is_held])
        assert torch.equal(kept.features[rows], train.features[~is_held])
        assert torch.equal(kept.classes.semantics[kept.labels[rows]], described[~is_held])


@pytest.mark.parametrize(("limit", "computed"), [(1 << 30, 0), (0, 3)])
def test_scaled_rows_are_kept_only_if_small(monkeypatch, limit, computed):
    monkeypatch.setattr(scaling, "_MOST_KEPT", limit)
    features, batch, sizes = torch.randn(20, 4), torch.tensor([7, 2, 7]), []
    scaled = Scaled(features, lambda rows: sizes.append(len(rows)) or 2 * rows)
    sizes.clear()
    assert torch.equal(scaled[batch], 2 * features[batch])
    assert sum(sizes) == computed


def test_top1_by_hand():
    scores = torch.tensor([[1.0, 1, 0], [2, 0, 0], [0, 0, 1]])
    assert top1(scores, torch.tensor([0, 0, 1])).item() == (0.75 + 0) / 2


@pytest.mark.parametrize("has_bfloat16", [False, True])
def test_mixed_precision_is_close_and_only_inside_steps_on_hardware_that_has_it(monkeypatch, has_bfloat16):
    monkeypatch.setattr(linear, "_ONEDNN", True)
    monkeypatch.setattr(precision, "_has_bfloat16", lambda: has_bfloat16)
    values = [torch.randn(shape, requires_grad=True) for shape in ((128, 512), (256, 512), (256,))]
    errors = []

    def measure(*_):
        found, exact = (
            torch.cat(
                [part.flatten() for part in (result, *torch.autograd.grad(result.square().sum(), values))]
            )
            for result in (product(*values), functional.linear(*values))
        )
        errors.append(float(((found - exact).norm() / exact.norm()).detach()))

    run_epochs(measure, 1, epochs=1, batch_size=1, device=CPU, after_epoch=measure, mixed_precision=True)
    assert (errors[0] > 1e-4) == has_bfloat16
    assert errors[0] < 1e-2
    assert errors[1] < 1e-5


def test_held_leaves_frozen_what_was_frozen_also_after_an_error():
    layer = torch.nn.Linear(2, 2)
    layer.bias.requires_grad_(False)

    def fail():
        with held(layer):
            with held(layer):
                pass
            assert not layer.weight.requires_grad
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert (layer.weight.requires_grad, layer.bias.requires_grad) == (True, False)


def test_the_allocator_is_tuned_only_in_a_process_that_is_claimed(monkeypatch):
    calls = []
    monkeypatch.setattr(memory, "_configure", calls.append)
    monkeypatch.setattr(memory, "_claimed", False)
    run("conse", settings={"epochs": 20, "learning_rate": 0.05})
    assert not calls
    memory.claim_process()
    run_epochs(lambda batch, epoch: None, 4, epochs=1, batch_size=2, device=CPU)
    assert calls
