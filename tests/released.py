"""The public names of whichever `rkm` is imported. fixtures/release1/names.json is 1048561's."""

import inspect

import rkm
from rkm import machines
from rkm.cli import main

COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def arguments(function):
    found = list(inspect.signature(function).parameters.values())[1:]
    return {
        "in order": [each.name for each in found if each.kind is each.POSITIONAL_OR_KEYWORD],
        "defaults": {e.name: None if e.default is e.empty else repr(e.default) for e in found},
    }


def is_ours(member):
    return inspect.isfunction(member) and inspect.unwrap(member).__module__.startswith("rkm")


def methods():
    classes = {name: getattr(home, name) for home in (rkm, machines) for name in home.__all__}
    found = {}
    for owner, each in classes.items():
        for name, bound in inspect.getmembers(each):
            member = getattr(bound, "__func__", bound)
            if is_ours(member) and (name == "__init__" or not name.startswith("_")):
                found[f"{owner}.{name}"] = arguments(member)
    return found


def flags():
    return {
        name: {
            flag: list(getattr(each.type, "choices", ()))
            for each in command.params
            for flag in each.opts
        }
        for name, command in COMMANDS.items()
    }
