"""The surface models that have a name."""

from onh_toolkit.errors import OnhError
from onh_toolkit.surface.model import SWINDALE, SurfaceModel
from onh_toolkit.surface.oval import OVAL

MODELS = {model.name: model for model in (SWINDALE, OVAL)}


def as_model(model: str | SurfaceModel) -> SurfaceModel:
    """The model of this name, or the model itself."""
    if isinstance(model, SurfaceModel):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise OnhError(f"the model must be {', '.join(MODELS)} or a SurfaceModel, not {model!r}")
    return MODELS[model]
