"""Finds steps and models through pluggy. A plugin is imported only when its prefix is named."""

from __future__ import annotations

import importlib
import inspect
import re
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pluggy

from balanceflow.api import hooks
from balanceflow.api.model import Model
from balanceflow.api.step import Step
from balanceflow.errors import PluginError
from balanceflow.messages import Either, Message
from balanceflow.names import closest, listing
from balanceflow.registry.parameters import SUPPORTED, declared
from balanceflow.registry.plugins import Offer, Plugin, file_offer, installed_offers

__all__ = ["Plugin", "Registry"]

_BUILT_IN = ("balanceflow.steps", "balanceflow.samplers")
_BUILT_IN_MODELS = "balanceflow.registry.built_in_models"
_HOOK, _MODEL_HOOK = _HOOKS = ("balanceflow_steps", "balanceflow_models")
_HOOK_FIX = (
    f"It needs a function `{_HOOK}()`, decorated with `@balanceflow.hookimpl`, that returns a "
    "list of functions decorated with `@balanceflow.sampler(...)` or `@balanceflow.step(...)`. "
    f"Those with `@balanceflow.model(...)` come from `{_MODEL_HOOK}()`."
)


class Registry:
    def __init__(self, plugin_files: Sequence[Path] = ()) -> None:
        self._manager = pluggy.PluginManager("balanceflow")
        self._manager.add_hookspecs(hooks)
        distinct = {Path(file).resolve(): Path(file) for file in plugin_files}
        self._files = [file_offer(file) for file in distinct.values()]
        self._loaded: dict[str, dict[str, Step] | PluginError] = {}

    @cached_property
    def built_in(self) -> dict[str, Step]:
        modules = map(importlib.import_module, _BUILT_IN)
        return {name: step for each in modules for name, step in self._register(each).items()}

    def find(self, name: str) -> Step | None:
        """The step that a recipe calls `name`. PluginError if its plugin is missing or broken."""
        prefix, _, own_name = name.rpartition(".")
        return self.steps_of(prefix).get(own_name) if prefix else self.built_in.get(name)

    def steps_of(self, prefix: str) -> dict[str, Step]:
        """One plugin's steps, by their names without the prefix."""
        return {k: x for k, x in self._offered(prefix).items() if not isinstance(x, Model)}

    def models_of(self, prefix: str) -> dict[str, Model]:
        """As `steps_of`. The empty prefix has the built-in models."""
        return {k: x for k, x in self._offered(prefix).items() if isinstance(x, Model)}

    def all_models(self) -> dict[str, Model]:
        """By their full names, without those of broken plugins."""
        models = self.models_of("")
        for prefix in self.prefixes():
            with suppress(PluginError):
                models |= {f"{prefix}.{name}": x for name, x in self.models_of(prefix).items()}
        return models

    def _offered(self, prefix: str) -> dict[str, Step]:
        if not prefix and prefix not in self._loaded:
            self._loaded[prefix] = self._register(importlib.import_module(_BUILT_IN_MODELS))
        if prefix not in self._loaded:
            try:
                self._loaded[prefix] = self._load(self._offer(prefix))
            except PluginError as error:
                self._loaded[prefix] = error
        loaded = self._loaded[prefix]
        if isinstance(loaded, PluginError):
            raise loaded
        return loaded

    def everything(self) -> tuple[dict[str, Step], list[PluginError]]:
        """Every step by its full name, and what is wrong with each plugin that did not load."""
        steps, broken = dict(self.built_in), []
        for prefix in self.prefixes():
            try:
                steps |= {f"{prefix}.{name}": step for name, step in self.steps_of(prefix).items()}
            except PluginError as error:
                broken.append(error)
        return steps, broken

    def prefixes(self) -> list[str]:
        return sorted({offer.plugin.prefix for offer in self._offers})

    def plugin(self, prefix: str) -> Plugin:
        return self._offer(prefix).plugin

    @cached_property
    def _offers(self) -> list[Offer]:
        return self._files + installed_offers()

    def _offer(self, prefix: str) -> Offer:
        offers = [offer for offer in self._offers if offer.plugin.prefix == prefix]
        if not offers:
            guess = closest(prefix, self.prefixes())
            raise PluginError(
                f"No plugin with the prefix `{prefix}` is installed.",
                f"Did you mean `{guess}`?"
                if guess
                else Message(
                    "Install the package that provides it, or pass `{file}`.",
                    file=Either(f"--plugin {prefix}.py", f"plugins=['{prefix}.py']"),
                ),
            )
        if len(offers) > 1:
            origins = listing(sorted(offer.plugin.origin for offer in offers))
            raise PluginError(
                f"More than one plugin claims the prefix `{prefix}`: {origins}.",
                "Uninstall or rename all but one of them.",
            )
        return offers[0]

    def _load(self, offer: Offer) -> dict[str, Step]:
        who = f"The plugin `{offer.plugin.prefix}` ({offer.plugin.origin})"
        try:
            return self._register(offer.load())
        except _Unusable as error:
            raise PluginError(f"{who} {error.cause}", error.fix) from error
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"{who} failed to load: {type(error).__name__}: {error}{_import_line(error)}",
                "Repair or reinstall the plugin.",
            ) from error

    def _register(self, module: object) -> dict[str, Step]:
        try:
            if not self._manager.is_registered(module):
                self._manager.register(module, name=str(id(module)))
        except pluggy.PluginValidationError as error:
            raise _Unusable(f"declares `{_HOOK}` wrongly.", _HOOK_FIX) from error
        # check_pending() would blame this plugin for an earlier one's misspelt hook.
        hook_names = [caller.name for caller in self._manager.get_hookcallers(module) or ()]
        if unknown := [name for name in hook_names if name not in _HOOKS]:
            fix = f"The hooks are `{_HOOK}` and `{_MODEL_HOOK}`."
            raise _Unusable(f"has an unknown hook, `{unknown[0]}`.", fix)
        if not hook_names:
            raise _Unusable("has no hook.", _HOOK_FIX)
        others = [each for each in self._manager.get_plugins() if each is not module]
        found: list[Step] = []
        for hook in hook_names:
            for result in self._manager.subset_hook_caller(hook, others)() or [None]:
                found += _steps_in(result, hook)
        return _by_name(found)


class _Unusable(PluginError):
    """Its cause goes on from "The plugin X"."""


def _import_line(error: BaseException) -> str:
    """The line of the plugin's module that was running."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == "<module>":
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _steps_in(result: object, hook: str) -> Sequence[Step]:
    if not isinstance(result, list | tuple):
        kind = "nothing" if result is None else f"a {type(result).__name__}"
        raise _Unusable(f"returned {kind} from `{hook}`, not a list.", _HOOK_FIX)
    noun = "model" if hook == _MODEL_HOOK else "step"
    for each in result:
        if not isinstance(each, Step):
            name = getattr(each, "__name__", None) or repr(each)[:60]
            raise _Unusable(f"returned {name} from `{hook}`, which is not a {noun}.", _HOOK_FIX)
    return result


def _by_name(steps: Sequence[Step]) -> dict[str, Step]:
    found: dict[str, Step] = {}
    for step in steps:
        if step.name in found:
            raise _Unusable(f"has two steps called `{step.name}`.", "Rename one of them.")
        if not re.fullmatch(r"[\w-]+", step.name):
            raise _Unusable(
                f"has a step called `{step.name}`.", "Use letters, digits and _ in a step's name."
            )
        _check_signature(step)
        found[step.name] = step
    return found


def _check_signature(step: Step) -> None:
    try:
        parameters = list(inspect.signature(step.function).parameters.values())
        if not parameters or parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
            raise TypeError("it has no first, positional parameter for its input")
        for each in parameters[1:]:
            if each.kind not in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
                raise TypeError(f"the parameter `{each.name}` cannot be given by its name")
        declared(step)
    except (TypeError, NameError) as error:
        raise _Unusable(
            f"cannot offer `{step.name}`: {error}.", f"Parameters may be of the types {SUPPORTED}."
        ) from error
