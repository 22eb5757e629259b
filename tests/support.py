"""Made-up data and small methods that the tests share."""

import numpy as np
import torch
from scipy.io import savemat

import zslbench
from zslbench import Classes, Data, Dataset, Method, Train

METHODS = zslbench.plugins().query("kind == 'method' and package == 'zslbench'")["name"].tolist()
ADAPTERS = ["zero-shot", "nearest-mean", "linear-probe", "tip-adapter", "gda", "proker", "lp++", "rail"]
"""The built-in methods that cannot name an unseen class from attributes."""

PROTOCOLS = ["zsl", "retrieval", "gzsl", "lifelong-gzsl", "lifelong-gzsl-agnostic"]

NEAREST = """\
import torch
from zslbench import Method, Settings

class Ridge(Settings):
    penalty: float = 0.1
    negate: bool = False

class Nearest(Method):
    settings = Ridge()

    def fit(self, train):
        s = train.classes.semantics[train.labels]
        gram = s.T @ s + self.settings.penalty * torch.eye(s.shape[1], device=self.device)
        self.map = torch.linalg.solve(gram, s.T @ train.features)

    def scorer(self, classes):
        sign = 1 if self.settings.negate else -1
        return lambda features: sign * torch.cdist(features, classes.semantics @ self.map)
"""


def make_data(seed=0, seen=16, unseen=5, rows=15, width=24, attributes=6, noise=0.3, prefix="kind"):
    """Classes whose means are linear in their semantics, in a shuffled order."""
    random = np.random.default_rng(seed)
    semantics = random.normal(size=(seen + unseen, attributes))
    semantics /= np.linalg.norm(semantics, axis=1, keepdims=True)
    labels = np.repeat(random.permutation(seen + unseen), rows)
    features = semantics[labels] @ random.normal(size=(attributes, width))
    features += noise * random.normal(size=features.shape)
    row = np.arange(len(labels))
    is_seen, held = row < seen * rows, row % rows >= max(1, rows * 2 // 3)
    splits = row[is_seen & ~held], row[is_seen & held], row[~is_seen]
    names = [f"{prefix}{label}" for label in range(seen + unseen)]
    return Data(features.astype("float32"), labels, semantics.astype("float32"), *splits, names)


def shared_space(seed=0, classes=8, shots=6, tests=5, width=24, noise=0.15, prefix="kind"):
    """Vision-language data: each class's rows lie around its own vector, and no class is unseen."""
    random = np.random.default_rng(seed)
    semantics = random.normal(size=(classes, width))
    semantics /= np.linalg.norm(semantics, axis=1, keepdims=True)
    labels = np.repeat(np.arange(classes), shots + tests)
    features = semantics[labels] + noise * random.normal(size=(len(labels), width))
    row = np.arange(len(labels))
    held = row % (shots + tests) >= shots
    names = [f"{prefix}{label}" for label in range(classes)]
    arrays = features.astype("float32"), labels, semantics.astype("float32")
    return Data(*arrays, row[~held], row[held], row[:0], names, same_space=True)


class Given(Dataset):
    def __init__(self, name, data):
        self.name, self.data = name, data

    def load(self):
        return self.data


def two_tasks(**options):
    return [
        Given("A", make_data(0, **options)),
        Given("B", make_data(1, attributes=7, prefix="sort", **options)),
    ]


def write_xlsa17(folder, data, feature_file="res101.mat", **changes):
    """Write `data` as the published files are; a change of None drops that key."""

    def column(values):
        return (values + 1).astype(np.min_scalar_type(values.max(initial=0) + 1)).reshape(-1, 1)

    images = {"features": data.features.T, "labels": column(data.labels)}
    split = {f"{key}_loc": column(getattr(data, key)) for key in ("trainval", "test_seen", "test_unseen")}
    split |= {"att": data.semantics.T, "allclasses_names": np.array(data.class_names, object)[:, None]}
    for key, value in changes.items():
        (images if key in images else split)[key] = value
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in ((feature_file, images), ("att_splits.mat", split)):
        savemat(folder / name, {key: value for key, value in content.items() if value is not None})
    return folder


def run(method, protocol="lifelong-gzsl", dataset=None, **options):
    """The records of `zslbench.run` as dictionaries."""
    frame = zslbench.run(method, protocol, dataset or two_tasks(), progress=False, **options)
    return frame.to_dict("records")


class Prototypes(Method):
    """Lifelong and exact: a separate least-squares map for each task."""

    lifelong = True

    def __init__(self):
        self.maps = []

    def fit(self, train):
        self.maps.append(torch.linalg.pinv(train.classes.semantics[train.labels]) @ train.features)

    def scorer(self, classes):
        prototypes = classes.semantics @ self.maps[classes.task]
        return lambda features: -(features[:, None] - prototypes).square().sum(2)


def training_set(data, position=0):
    """What `fit` is handed."""
    seen, labels = torch.tensor(data.labels[data.trainval]).unique(return_inverse=True)
    classes = Classes(torch.tensor(data.semantics)[seen], torch.ones(len(seen), dtype=bool), position)
    return Train(torch.tensor(data.features[data.trainval]), labels, classes)


def fitted(cls, train, **settings):
    torch.manual_seed(0)
    method = cls.create(type(cls.settings)(**dict(cls.settings) | settings), torch.device("cpu"))
    method.fit(train)
    return method
