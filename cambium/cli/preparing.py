"""This is the command that gets a model ready, for this machine or for one with no network."""

from pathlib import Path
from typing import Annotated

import typer

from cambium.base.errors import CambiumError
from cambium.cli.library import reply_of
from cambium.cli.output import AsJson, finish
from cambium.runtime.call import Call

commands = typer.Typer()


@commands.command()
def prepare(
    model: Annotated[str | None, typer.Argument(help="A profile, hub name or folder; unset, CAMBIUM_MODEL.")] = None,
    to: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder to use as CAMBIUM_CACHE_DIR on another machine.")
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Compile it anew, though it is prepared.")] = False,
    as_json: AsJson = False,
) -> None:
    """Download and compile the model now. It needs no project."""
    finish(reply_of(lambda call: _prepared(call, model, to, again), needs_setup=False), as_json)


def _prepared(call: Call, name: str | None, to: Path | None, again: bool) -> dict[str, object]:
    from cambium_index.tuning import preparation
    from cambium_models import profiles
    from cambium_models.running.encoder import ProfileEncoder, is_damaged

    state = call.session.state()
    if state.configuration is None:
        raise CambiumError(state.gaps[0]["fix"])
    settings = state.configuration.settings
    name, cache = name or settings.model, (to or settings.cache).expanduser().resolve()
    if name == profiles.NO_MODEL:
        raise CambiumError(f"The model is {name}, so there is nothing to prepare. Name one, such as `default`.")
    try:
        profile = profiles.resolve(name)
        again = again or any(is_damaged(model, cache) for model in profile.models)
        preparation.prepare(profile, cache, lambda step: call.progress(0, 0, step), again=again)
        manifests = ProfileEncoder(profile, cache).manifests
    except (profiles.ModelError, OSError) as error:
        raise CambiumError(f"The model was not prepared: {error}") from error
    encoders = []
    for model, found in zip(profile.models, manifests, strict=True):
        encoders.append(f"{model.name} ({found.runtime}, {found.precision})")
        if to and (model.is_folder or found.not_compiled_because):
            call.warn(f"The cache is not enough to run {model.name} elsewhere. Copy {found.source}, and name the copy.")
    return {"status": "prepared", "model": profile.name, "encoders": encoders, "cache": str(cache)}
