"""Any torchvision data set that has a training and a test part of labelled pictures."""

import inspect
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from topspark.data.idx import emnist_upright
from topspark.data.named import download
from topspark.data.pictures import stack
from topspark.data.source import ReadOptions, Samples, Source
from topspark.errors import TopSparkError, import_extra


def open_torchvision_set(name: str, root: Path) -> Source | None:
    """The set of that name in any letter case, or None. EMNIST's are `emnist-letters` and so on."""
    purpose = f"There is no file or folder {name}, and looking for a data set of that name"
    datasets = import_extra("torchvision.datasets", "torch", purpose)
    wanted, options = name.lower().replace("-", ""), {}
    if wanted.startswith("emnist"):
        wanted, options = "emnist", {"split": name.lower().partition("-")[2] or "balanced"}
    found = [getattr(datasets, known) for known in datasets.__all__ if known.lower() == wanted]
    if not found:
        return None
    read = partial(_read_part, found[0], name, root, options)
    return Source(name, partial(read, "train"), partial(read, "test"))


def _read_part(
    dataset_class: Any,
    name: str,
    root: Path,
    options: dict[str, str],
    part: str,
    reading: ReadOptions,
) -> Samples:
    takes_flag = options or "train" in inspect.signature(dataset_class).parameters
    selector = {"train": part == "train"} if takes_flag else {"split": part}
    place = f"{name} ({part})"
    labels: dict[int, Any] = {}

    def opened(index: int) -> Any:
        picture, labels[index] = dataset[index]
        return nullcontext(picture)

    try:
        dataset = download(dataset_class, root, **options, **selector)
        values, notes = stack(range(len(dataset)), opened, place, reading)
        if dataset_class.__name__ == "EMNIST":
            values = emnist_upright(values, name, reading)
        return Samples(values, [labels[i] for i in range(len(values))], place, notes=notes)
    except TopSparkError:
        raise
    except (TypeError, ValueError, AttributeError, ImportError) as error:
        raise TopSparkError(
            f"torchvision cannot give {name} as labelled training and test pictures ({error}). "
            "Save it as an .npz file or a folder of pictures."
        ) from error
