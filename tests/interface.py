"""A description of the command line and of the HTTP service, to compare with that of a release."""

import typer


def list_parameters(command, name="skygauge"):
    """Yield each option string and argument position of each command, with its default."""
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        strings = [f"ARGUMENT{arguments.index(parameter)}"] if parameter in arguments else parameter.opts
        for string in [*strings, *parameter.secondary_opts]:
            yield f"{name} {string}", repr(parameter.default)
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from list_parameters(subcommand, f"{name} {subcommand_name}")


def describe_interface(cli_app, openapi):
    operations = {
        f"{method} {path}": [operation["operationId"], *(item["name"] for item in operation.get("parameters", []))]
        for path, methods in openapi["paths"].items()
        for method, operation in methods.items()
    }
    return {"parameters": dict(list_parameters(typer.main.get_command(cli_app))), "operations": operations}
