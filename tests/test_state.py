"""A method's state in a file: declared, migrated, or reflected with a check of its code."""

import io
import json
import linecache
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import zslbench
import zslbench_plugins
from support import METHODS, NEAREST, Prototypes, fitted, make_data, run, training_set
from zslbench import Method, Settings, ZslbenchError
from zslbench.discovery.definition import code_digest
from zslbench.discovery.lookup import find_method
from zslbench.discovery.registry import Registry
from zslbench.discovery.source import source_digest
from zslbench.persistence import read_method, write_method
from zslbench.training import Adam, Linear
from zslbench_plugins.baselines.closed_form import Rrzsl
from zslbench_plugins.cada.sequential import Sft

CPU = torch.device("cpu")
REGISTRY = Registry.discover()
BUILT_INS = {name: find_method(name, REGISTRY).cls for name in METHODS}


def task(position, space):
    """One that every method can learn, since its class vectors share the features' space."""
    train = training_set(make_data(position, attributes=24), position)
    ids = train.classes.ids + 100 * position
    return replace(train, classes=replace(train.classes, ids=ids, space=space, same_space=True))


FIRST = task(0, 0)


def quick(cls):
    fields = type(cls.settings).model_fields
    sizes = {name: 2 if "epochs" in name else 8 for name in fields if name.endswith(("epochs", "width"))}
    return fitted(cls, FIRST, **sizes)


def saved(method, resumable=False):
    group = h5py.File(io.BytesIO(), "w")
    write_method(group, method, resumable=resumable)
    return group


def loaded(group, cls):
    return read_method(group, cls, cls.__name__, CPU, [FIRST.classes])


def again(method, resumable=False):
    return loaded(saved(method, resumable), type(method))


def manifest(group):
    return json.loads(group["state"][()].tobytes())


def scores(method, train=FIRST):
    torch.manual_seed(1)
    return method.scorer(train.classes)(train.features).detach()


def assert_goes_on_alike(method, other, train):
    for one in (method, other):
        torch.manual_seed(2)
        one.fit(train)
    assert torch.equal(scores(method), scores(other))


def holding(**attributes):
    method = Prototypes.create(Prototypes.settings, CPU)
    vars(method).update(attributes)
    return method


def from_file(source, name="mine.py"):
    Path(name).write_text(source)
    return find_method(name, REGISTRY).cls


def from_notebook(source, keeps_cells=True, **values):
    """As IPython runs a cell: in __main__, with the text in linecache."""
    name = f"<cell {hash(source)} {keeps_cells}>"
    if keeps_cells:
        linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope = {"__name__": "__main__", **values}
    exec(compile(source, name, "exec"), scope)
    return scope["Nearest"]


@pytest.mark.parametrize("name", METHODS)
def test_a_built_in_declares_a_state_that_gives_its_scores_back(name):
    method = quick(BUILT_INS[name])
    group = saved(method, resumable=True)
    assert manifest(group)["attributes"] == {}
    assert manifest(group)["parts"] == [{"version": method.state_version, "code": None}]
    other = loaded(group, type(method))
    assert (other.settings, other.diagnostics()) == (method.settings, method.diagnostics())
    assert torch.equal(scores(other), scores(method))


@pytest.mark.parametrize("name", [name for name, cls in BUILT_INS.items() if cls.lifelong])
def test_save_load_and_learn_again_equals_an_unbroken_run(name):
    for space in (0, 1) if BUILT_INS[name].incremental else (1,):
        method = quick(BUILT_INS[name])
        assert_goes_on_alike(method, again(method), task(1, space))


@pytest.mark.parametrize(
    "name", ["cada-vae", "lzsl", "ganzrl", "rrzsl", "ale", "conse", "sse", "dem", "cn-zsl", "f-clswgan"]
)
def test_a_subclass_of_a_built_in_stores_none_of_its_private_names(name):
    assert (
        manifest(saved(quick(type("Mine", (BUILT_INS[name],), {"__module__": __name__}))))["attributes"] == {}
    )


def test_renaming_a_built_ins_attributes_module_and_setting_keeps_its_saved_scores(workspace):
    method = quick(Sft)
    with h5py.File("sft.h5", "w") as file:
        write_method(file, method)
    torch.save((dict(vars(FIRST.classes)), FIRST.features, scores(method)), "expected.pt")
    package = Path(shutil.copytree(Path(zslbench_plugins.__file__).parent / "cada", "zslbench_plugins/cada"))
    package.with_name("__init__.py").touch()
    (package / "networks.py").rename(package / "nets.py")
    renamed = {
        "cada.networks": "cada.nets",
        "self.memories": "self._kept",
        ".body": ".trunk",
        "Memory": "Record",
        "unseen_samples": "unseen_draws",
        "state_version = 1": "state_version = 2",
    }
    for path in package.glob("*.py"):
        text = path.read_text()
        for old, new in renamed.items():
            text = text.replace(old, new)
        path.write_text(text)
    Path("check.py").write_text("""\
import h5py, torch
from zslbench import Classes
from zslbench.persistence import read_method
from zslbench_plugins.cada import nets
from zslbench_plugins.cada.sequential import Sft

def migrate(stored):  # the one step that the new name of a setting calls for
    stored.settings["unseen_draws"] = stored.settings.pop("unseen_samples")
    return stored

Sft.migrate = migrate
classes, rows, expected = torch.load("expected.pt")
method = read_method(h5py.File("sft.h5"), Sft, "sft", torch.device("cpu"), [])
torch.manual_seed(1)
assert torch.equal(method.scorer(Classes(**classes))(rows), expected) and method._kept
""")
    subprocess.run([sys.executable, "check.py"], check=True)


class Network(Method):
    """Declares nothing, and goes on training with its optimiser's moments."""

    lifelong = True

    def __init__(self):
        self.layer = Linear(24, 24)
        self.layer.bias.requires_grad_(False)
        self.optimiser = Adam(self.layer.parameters(), 0.1)

    def fit(self, train):
        for _ in range(3):
            self.optimiser.minimise(
                (self.layer(train.features) - train.classes.semantics[train.labels]).square().mean()
            )

    def scorer(self, classes):
        return lambda rows: self.layer(rows) @ classes.semantics.T


def test_a_method_that_declares_nothing_goes_on_learning_exactly():
    method = fitted(Network, FIRST)
    other, before = again(method), scores(method)
    assert_goes_on_alike(method, other, task(1, 1))
    assert not torch.equal(scores(other), before)
    assert not other.layer.bias.requires_grad


def test_saving_and_loading_leave_the_random_stream_alone():
    method, before = quick(Tilted), torch.get_rng_state()
    again(method)
    assert torch.equal(torch.get_rng_state(), before)


leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers(), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=25)
@given(trees)
def test_plain_values_come_back_as_they_were(tree):
    assert repr(again(holding(tree=tree)).tree) == repr(tree)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64])
def test_tensors_keep_their_type_strides_and_shared_memory(dtype):
    whole = (torch.arange(600) % 7).view(20, 30).to(dtype)
    views = [whole[5:].T, whole[7, 3], whole[6:9, ::2], whole[8].expand(1000, 30), whole[:0]]
    group = saved(holding(views=views), resumable=True)
    assert sum(array.size for name, array in group.items() if name != "state") < 600
    found = loaded(group, Prototypes).views
    assert_close(found, views, rtol=0, atol=0)
    assert [view.stride() for view in found[:-1]] == [view.stride() for view in views[:-1]]
    found[0].zero_()
    assert not found[3].any()


def test_a_slice_of_the_training_rows_takes_no_other_row_into_the_file():
    assert saved(holding(row=FIRST.features[3]))["0"].shape == (24,)


@pytest.mark.parametrize(
    "value",
    [torch.eye(3).to_sparse(), torch.ones(2, requires_grad=True) * 2, np.arange(9.0)[::2]],
    ids=["sparse", "tied to autograd", "numpy view"],
)
def test_what_cannot_come_back_exactly_is_saved_but_not_as_resumable(value):
    assert_close(again(holding(value=value)).value, value)
    with pytest.raises(ZslbenchError, match=r"Prototypes\.value is .* cannot be restored"):
        saved(holding(value=value), resumable=True)


def test_what_needs_pickle_is_named_and_nothing_is_written():
    group = h5py.File(io.BytesIO(), "w")
    with pytest.raises(ZslbenchError, match=r"Prototypes\.helpers\['scale'\] is a function"):
        write_method(group, holding(weights=torch.ones(2), helpers={"scale": lambda rows: rows}))
    assert not list(group)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("subprocess", "Popen"),
        ("os", "system"),
        ("zslbench.method", "Callable"),
        ("zslbench.training", "held"),
        ("this", "s"),
    ],
)
def test_a_file_cannot_name_anything_to_call_or_import(module, name):
    group = saved(holding())
    node = {"kind": "object", "number": 0, "module": module, "class": name, "attributes": {}}
    changed = manifest(group) | {"attributes": {"maps": node}}
    del group["state"]
    group["state"] = np.frombuffer(json.dumps(changed).encode(), "uint8")
    with pytest.raises(ZslbenchError, match="not loaded from a file"):
        loaded(group, Prototypes)
    assert "this" not in sys.modules


class Old(Settings):
    ridge: float = 1


class New(Settings):
    penalty: float = 1


class Declared(Method):
    state_version = 1
    settings = Old()

    def fit(self, train):
        self.mean = train.features.mean(0)

    def scorer(self, classes):
        raise NotImplementedError

    def state(self):
        return {"mean": self.mean}

    def restore(self, state):
        self.mean = state["mean"]


class Third(Declared):
    state_version = 3
    settings = New()

    def state(self):
        return {"mean": self.mean, "ids": self.ids}

    def restore(self, state):
        self.mean, self.ids = state["mean"], state["ids"]

    @classmethod
    def migrate(cls, stored):
        if stored.version == 1:
            return replace(stored, settings={"penalty": stored.settings["ridge"]})
        stored.state["ids"] = stored.tasks[0].ids
        return stored


def test_migrations_lift_state_and_settings_a_version_at_a_time():
    method = loaded(saved(fitted(Declared, FIRST, ridge=7)), Third)
    assert (method.settings, method.ids.tolist()) == (New(penalty=7), list(range(16)))
    with pytest.raises(ZslbenchError, match=r"'Declared' has version 3, and this code reads up to version 1"):
        loaded(saved(method), Declared)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state_version": 2}, "no migration from version 1"),
        ({"state_version": 2, "migrate": lambda stored: None}, "must return the Stored"),
        ({"settings": New()}, "no longer takes the settings"),
        ({"restore": lambda self, state: state["other"]}, "failed while restoring.*KeyError"),
        ({"state": lambda self: {"net": [Linear(1, 1)]}}, r"state\(\)\['net'\]\[0\] is a Linear"),
    ],
)
def test_mistakes_in_a_declaration_are_named(changes, message):
    cls = type("Changed", (Declared,), {"__module__": __name__, **changes})
    with pytest.raises(ZslbenchError, match=message):
        loaded(saved(fitted(cls if "state" in changes else Declared, FIRST)), cls)


class Tilted(Sft):
    def fit(self, train):
        super().fit(train)
        self.tilt = train.features.std()

    def scorer(self, classes):
        score = super().scorer(classes)
        return lambda rows: self.tilt * score(rows)


class Aliased(Sft):
    def fit(self, train):
        super().fit(train)
        vars(self).setdefault("first_layer", self.image.encoder.body)

    def scorer(self, classes):
        return lambda rows: self.first_layer(rows)


class Halves(torch.nn.Module):
    def __init__(self, vae):
        super().__init__()
        self.encoder, self.decoder = vae.encoder, torch.nn.Sequential(vae.decoder, torch.nn.Tanh())


class Rebuilt(Sft):
    def image_vae(self, inputs):
        return self.image if self.memories else Halves(super().image_vae(inputs))


@pytest.mark.parametrize("cls", [Tilted, Aliased, Rebuilt])
def test_a_subclass_of_a_built_in_keeps_what_it_adds_or_replaces(cls):
    method = quick(cls)
    other = again(method, resumable=True)
    assert torch.equal(scores(other), scores(method))
    assert_goes_on_alike(method, other, task(1, 0))


def test_a_subclass_has_a_version_apart_from_its_built_ins(monkeypatch):
    source = "from zslbench_plugins.baselines.closed_form import Rrzsl\nclass Mine(Rrzsl):\n    shift = 1\n"
    group = saved(quick(from_file(source)))
    monkeypatch.setattr(Rrzsl, "state_version", 2, raising=False)
    monkeypatch.setattr(Rrzsl, "migrate", lambda stored: replace(stored, settings={"folds": 9}))
    assert loaded(group, from_file(source)).settings.folds == 9
    with pytest.raises(ZslbenchError, match="code of method 'Mine' has changed"):
        loaded(group, from_file(source.replace("1", "2")))
    assert loaded(group, from_file(source.replace("1", "2; state_version = 0"))).settings.folds == 9


HELPED = (
    NEAREST.replace("s.T @ train.features", "s.T @ prepared(train.features)")
    + """
from dataclasses import dataclass
LOG = []
POWER = {"value": 1}

@dataclass
class Shift:
    by: float = 0.0

def prepared(rows, factor=1.0):
    LOG.append(len(rows))
    return factor * rows ** POWER["value"] + Shift().by

def unrelated():
    return 1
"""
)
HARMLESS = [
    (
        "    def fit(self, train):\n",
        '\n\n    def fit(self, train: "Train") -> None:  # learn\n        """Ridge."""\n',
    ),
    ("sign = 1 if self.settings.negate else -1", "sign = (\n  1\n  if self.settings.negate\n  else -1)"),
    ("    settings = Ridge()\n", '    """Near."""\n    settings = Ridge()\n    presets = {"fast": {}}\n'),
    ("return 1", "return 2"),
    ("penalty: float = 0.1", "penalty: float = 0.2"),
]
HARMFUL = [
    ("torch.cdist(features,", "torch.cdist(2 * features,"),
    ("factor * rows", "factor + rows"),
    ("factor=1.0", "factor=2.0"),
    ('{"value": 1}', '{"value": 2}'),
    ("by: float = 0.0", "by: float = 1.0"),
]
PLACES = {"file": from_file, "notebook": from_notebook}


@pytest.mark.parametrize("make", PLACES.values(), ids=PLACES)
def test_changed_code_is_refused_and_a_change_of_its_looks_is_not(make):
    method = fitted(make(HELPED), FIRST)
    group = saved(method)
    for old, new in HARMLESS:
        assert old in HELPED
        assert torch.equal(scores(loaded(group, make(HELPED.replace(old, new)))), scores(method)), new
    for old, new in HARMFUL:
        with pytest.raises(ZslbenchError, match=r"code of method 'Nearest' has changed.*state_version = 0"):
            loaded(group, make(HELPED.replace(old, new)))


def test_a_class_may_move_from_a_notebook_to_a_file_and_needs_no_source():
    loaded(saved(fitted(from_notebook(HELPED), FIRST)), from_file(HELPED))
    group = saved(fitted(from_notebook(NEAREST, keeps_cells=False), FIRST))
    loaded(group, from_notebook(NEAREST.replace(*HARMLESS[0]), keeps_cells=False))
    with pytest.raises(ZslbenchError, match="has changed"):
        loaded(group, from_notebook(NEAREST.replace(*HARMFUL[0]), keeps_cells=False))


def test_the_digest_is_of_the_code_that_ran_though_its_file_is_edited_meanwhile():
    method = fitted(from_file(NEAREST), FIRST)
    edited = from_file(NEAREST.replace(*HARMFUL[0]))
    group = saved(method)
    with pytest.raises(ZslbenchError, match="has changed"):
        loaded(group, edited)
    loaded(group, from_file(NEAREST))


@pytest.mark.parametrize(
    "imported", ["import helper\n{}", "{}\n    def unused(self):\n        import helper\n"]
)
def test_a_module_beside_the_method_counts(imported):
    source = imported.format(NEAREST) + "        \n    def more(self):\n        return helper.scale(1)\n"
    Path("helper.py").write_text("def scale(x):\n    return x\n")
    group = saved(fitted(from_file(source), FIRST))
    Path("helper.py").write_text("def scale(x):\n    return x  # as it is\n")
    loaded(group, from_file(source))
    Path("helper.py").write_text("def scale(x):\n    return 2 * x\n")
    with pytest.raises(ZslbenchError, match="has changed"):
        loaded(group, from_file(source))


def test_the_digest_of_the_source_stays_the_same_in_every_release_and_version_of_python():
    assert code_digest(from_file(HELPED)).source == "3cbd4e9653761199"


def test_a_declared_version_replaces_the_check_and_can_migrate_attributes():
    versioned = NEAREST.replace("    settings =", "    state_version = 1\n    settings =")
    method = fitted(from_file(versioned), FIRST)
    group = saved(method)
    loaded(group, from_file(versioned.replace(*HARMFUL[0])))
    renamed = versioned.replace("self.map", "self.weights").replace("version = 1", "version = 2") + (
        "    @classmethod\n    def migrate(cls, stored):\n"
        "        stored.state['weights'] = stored.state.pop('map')\n        return stored\n"
    )
    assert torch.equal(scores(loaded(group, from_file(renamed))), scores(method))


def test_a_runs_identity_follows_the_values_that_a_notebooks_class_reads():
    def digest(value):
        return source_digest(from_notebook(NEAREST.replace("sign *", "GLOBAL * sign *"), GLOBAL=value))

    def values():
        torch.manual_seed(0)
        return [
            1,
            2,
            torch.ones(2),
            torch.zeros(2),
            np.ones(2),
            Linear(1, 1),
            Linear(1, 1),
            Path("a"),
            Path("b"),
        ]

    digests = [digest(value) for value in values()]
    assert digests == [digest(value) for value in values()]
    assert len(set(digests)) == len(digests)
    opaque = (number for number in range(3))
    assert digest(opaque) != digest(opaque)


def test_a_runs_identity_follows_what_a_functions_class_closes_over():
    def make(factor, penalty=1):
        class Local(Prototypes):
            settings = New(penalty=penalty)

            def fit(self, train):
                super().fit(replace(train, features=factor * train.features))

        return Local

    assert source_digest(make(1)) == source_digest(make(1))
    assert len({source_digest(cls) for cls in (make(1), make(2), make(1, penalty=2))}) == 3


def test_attributes_that_refer_to_the_settings_get_the_saved_ones():
    method = fitted(from_file(NEAREST), FIRST, penalty=5)
    method.helper = {"settings": method.settings}
    other = again(method)
    assert other.helper["settings"] is other.settings
    assert (other.settings.penalty, type(method).settings.penalty) == (5, 0.1)


def test_a_version_lets_a_method_move_its_code_to_a_base_class_in_another_file():
    method = fitted(
        from_file(NEAREST.replace("    settings =", "    state_version = 1\n    settings =")), FIRST
    )
    Path("basis.py").write_text(NEAREST)
    moved = from_file("import basis\nclass Nearest(basis.Nearest):\n    state_version = 1\n")
    assert torch.equal(scores(loaded(saved(method), moved)), scores(method))


def test_predict_refuses_a_model_whose_method_has_changed(project, cli):
    cli("run --method nearest.py --protocol gzsl --dataset A --save-model m.h5")
    np.save("x.npy", make_data().features[:1])
    Path("nearest.py").write_text(NEAREST.replace(*HARMLESS[0]))
    before = cli("predict m.h5 x.npy --method nearest.py").stdout
    changed = NEAREST.replace("-1\n", "0 - 1 - 0 * len(classes.seen)\n")
    Path("nearest.py").write_text(changed)
    assert (
        "code of method 'Nearest' has changed" in cli("predict m.h5 x.npy --method nearest.py", code=1).stderr
    )
    Path("nearest.py").write_text(changed + "\n    state_version = 0\n")
    assert cli("predict m.h5 x.npy --method nearest.py").stdout == before


def test_a_notebooks_seeds_share_a_row_and_a_changed_global_is_trained_anew(monkeypatch):
    monkeypatch.delattr("__main__.__file__", raising=False)  # as in a notebook
    source = NEAREST.replace("sign *", "FACTOR * sign *")
    for seeds in ("0-1", 2):
        first, *_ = run(from_notebook(source, FACTOR=1), seeds=seeds)
    assert zslbench.leaderboard()["seeds"].tolist() == [3]
    same, changed = (run(from_notebook(source, FACTOR=factor))[0] for factor in (1, 2))
    assert same["source"] == first["source"] != changed["source"]
    assert not same["reused"]


def test_a_model_whose_array_has_another_shape_is_called_damaged(project, cli):
    cli("run --method rrzsl --protocol gzsl --dataset A --save-model m.h5")
    np.save("x.npy", make_data().features[:1])
    with h5py.File("m.h5", "r+") as file:
        del file["instances/0/0"]
        file["instances/0/0"] = np.ones(24, "float32")
    assert "damaged" in cli("predict m.h5 x.npy", code=1).stderr
