"""Finds a Hugging Face model's files, loads its weights whole, and names them by a digest."""

import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from zslbench.errors import ZslbenchError

# Checkpoints often lack these, and the features do not pass through them.
_UNUSED_WEIGHTS = ("pooler", "mask_token", "masked_spec_embed", "num_batches_tracked")


class Pretrained:
    """One revision of a model on the hub, or a folder that holds a model.

    Args:
        name: The model's name on the hub, or its folder.
        revision: A commit on the hub. None means the newest.

    Raises:
        ZslbenchError: If there is no such model, or transformers is not installed.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        with self.loading() as transformers:
            self.folder = Path(transformers.utils.cached_file(name, "config.json", revision=revision)).parent
            self.config = json.loads((self.folder / "config.json").read_bytes())
        # The hub's cache keeps each revision's files in a folder named after its commit.
        self.revision = "" if Path(name).is_dir() else self.folder.name
        self.options = {"revision": self.revision or None, "trust_remote_code": False}

    @property
    def has_two_towers(self) -> bool:
        """Whether this is a model of images and texts, as CLIP and SigLIP are."""
        return "vision_config" in self.config and "text_config" in self.config

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """Give the transformers module, and turn whatever goes wrong into a short error."""
        try:
            import transformers
        except ImportError as error:
            raise ZslbenchError(
                "This needs the 'extract' extra. In the zslbench folder: pip install '.[extract]'"
            ) from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            _let_torchvision_import()
            yield transformers
        except ZslbenchError:
            raise
        except Exception as error:  # the hub client and the model code raise many types
            reason = str(error).strip().partition("\n")[0].partition(". ")[0][:200].rstrip(" .:")
            if isinstance(error, ImportError):
                remedy = "Install the 'extract' extra: pip install '.[extract]'"
            else:
                remedy = (
                    "Give the name of a Hugging Face model with safetensors weights, or the folder of one."
                )
            raise ZslbenchError(f"Cannot load the model '{self.name}': {reason}. {remedy}") from error

    def load(self, model_class: Any = None) -> tuple[Any, set[str]]:
        """Load the weights in float32.

        Args:
            model_class: The transformers class to load them into. None chooses it by the model's type.

        Returns:
            The model, ready for inference, and the names of the unused weights that the files lack.

        Raises:
            ZslbenchError: If the files lack a weight that is used, which transformers would leave random.
        """
        with self.loading() as transformers:
            model, report = (model_class or transformers.AutoModel).from_pretrained(
                self.name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **self.options
            )
        missing = set(report["missing_keys"])
        if needed := sorted(key for key in missing if not any(part in key for part in _UNUSED_WEIGHTS)):
            others = sorted(report["unexpected_keys"])
            instead = f" Its file has names such as '{others[0]}' instead." if others else ""
            raise ZslbenchError(
                f"{len(needed)} of the {len(model.state_dict())} weights of '{self.name}' are missing, such as "
                f"'{needed[0]}', and would be random.{instead} Save the model itself, with no wrapper around "
                "it, by save_pretrained()."
            )
        return model.eval(), missing

    def digest(self, others: Sequence[str] = ()) -> str:
        """Identify the loaded weights, wherever they are kept.

        Args:
            others: Further files that the results depend on. Those that are absent are left out.
        """
        weights = ["model.safetensors"]
        if not (self.folder / weights[0]).is_file():
            index = json.loads((self.folder / "model.safetensors.index.json").read_bytes())
            weights = sorted(set(index["weight_map"].values()))
        digests = []
        for path in (self.folder / name for name in (*weights, *others)):
            if path.is_file():
                status = path.stat()
                digests.append(_file_digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
        return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@cache
def _file_digest(path: Path, stamp: tuple[int, ...]) -> bytes:
    """`stamp` changes with the file, so that a model's two towers read it once between them."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def logit_scale_of(model: Any) -> float | None:
    """The factor from a cosine to a logit, if the model projects images and texts into one space."""
    if all(hasattr(model, name) for name in ("get_image_features", "get_text_features", "logit_scale")):
        return float(model.logit_scale.detach().exp())
    return None


def _let_torchvision_import() -> None:
    """Make a torchvision for CUDA importable beside a torch for the CPU, which is what pip often pairs.

    Its compiled operators then fail to load, and it stops at describing two of them. transformers and timm
    import it, but use only its Python code.
    """
    if "torchvision" in sys.modules or find_spec("torchvision") is None:
        return
    try:
        import_module("torchvision")
    except RuntimeError as error:
        if "torchvision::nms" not in str(error):
            raise
        for operator in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{operator}", "(Tensor dets, Tensor scores, float iou) -> Tensor"
            )
        import_module("torchvision")


def projected(output: Any) -> torch.Tensor:
    """The vectors in what `get_image_features` or `get_text_features` returned, at length 1."""
    vectors = output if isinstance(output, torch.Tensor) else output.pooler_output
    return torch.nn.functional.normalize(vectors.float())
