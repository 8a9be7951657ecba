"""`model=timm`: any architecture of the timm package, with or without its published weights."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from sagsin_cosim.core.errors import InputError, nearest_hint
from sagsin_cosim.core.keys import key
from sagsin_cosim.learning.data.features import Colours
from sagsin_cosim.learning.models.built_in import ChannelsFirst, arranging_images


@dataclass(frozen=True)
class Timm:
    name: str = key("resnet18", "As `timm.create_model` takes it, such as `resnet18.a1_in1k`")
    pretrained: bool = key(False, "Starts from its published weights, which timm downloads")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        timm, arrange = _import_timm(), arranging_images("timm", shape)
        channels, *size = arrange.shape
        name = self.name.removeprefix("timm/")  # as its page on the hub is headed
        self._refuse_unknown(timm, name)
        keys: dict[str, Any] = {"in_chans": channels, "num_classes": classes}
        # A name with a source, such as `hf-hub:`, shows its needs only once it is made.
        needs = self._create(timm, name, keys).pretrained_cfg if ":" in name else _config(timm, name)
        if needs.get("fixed_input_size") and list(needs["input_size"][1:]) != size:
            keys["img_size"] = size[0] if size[0] == size[1] else tuple(size)
        module = self._create(timm, name, keys | {"pretrained": self.pretrained})
        if arrange.shape != shape:
            module.register_forward_pre_hook(_Arranging(arrange))
        return module

    @staticmethod
    def colours_of(module: Any) -> Colours:
        """The scaling of pixels that a module from `build` was made for."""
        return Colours(tuple(module.pretrained_cfg["mean"]), tuple(module.pretrained_cfg["std"]))

    def _refuse_unknown(self, timm: Any, name: str) -> None:
        if ":" in name:
            return
        architecture, _, tag = name.partition(".")
        if not timm.is_model(architecture):
            raise InputError(f"model.name: timm has no '{name}'. {nearest_hint(architecture, timm.list_models())}")
        published = timm.list_pretrained(f"{architecture}.*")
        if tag and name not in timm.list_models(f"{architecture}.*", include_tags=True):
            raise InputError(f"model.name: timm has no '{name}'. {nearest_hint(name, published or [architecture])}")
        if self.pretrained and not timm.is_model_pretrained(name):
            raise InputError(f"model.pretrained: timm has no weights for '{name}'.")

    def _create(self, timm: Any, name: str, keys: dict[str, Any]) -> Any:
        try:
            return timm.create_model(name, **keys)
        except MemoryError:
            raise
        except Exception as error:  # timm and the hub's client have many kinds
            hint = ""
            if keys.get("pretrained") or ":" in name:
                hint = "\nIt downloads from Hugging Face. Without internet, run once elsewhere and share $HF_HOME."
            given = ", ".join(f"{key}={value}" for key, value in keys.items())
            raise InputError(
                f"model: timm cannot make '{name}' with {given}: {type(error).__name__}: {error}{hint}"
            ) from error


@dataclass(frozen=True, eq=False)
class _Arranging:
    """A hook, since a module around timm's would change the names in its state dict."""

    arrange: ChannelsFirst

    def __call__(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return self.arrange(inputs[0])


def _config(timm: Any, name: str) -> dict[str, Any]:
    config = timm.models.get_pretrained_cfg(name)
    return {} if config is None else config.to_dict()


def _import_timm() -> Any:
    try:
        import timm  # an extra, and slow to import
    except (ImportError, RuntimeError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "timm":
            raise InputError('model=timm needs the package timm. In the clone, run: pip install ".[timm]"') from error
        raise InputError(
            f"model=timm: importing timm fails: {type(error).__name__}: {error}\nIt needs a torchvision that was built"
            " for this torch. Install the two together, from one index."
        ) from error
    return timm
