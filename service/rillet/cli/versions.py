"""Other versions of a model: challengers and snapshots."""

import typer

from rillet.cli import views
from rillet.cli.options import AsJson, Name, Settings, Url, Yes, connect, parse_settings
from rillet.cli.output import Content, confirm, counted, print_pairs, print_table, report

challengers = typer.Typer(no_args_is_help=True, help="Try another spec beside a model.")
snapshots = typer.Typer(no_args_is_help=True, help="Save a model's state, and roll back to it.")


@challengers.command("add")
def add_challenger(
    name: Name, challenger: str, settings: Settings = None, url: Url = None, as_json: AsJson = False
) -> None:
    """Add a spec that learns from the same events."""
    with connect(url) as client:
        added = client.add_challenger(name, challenger, parse_settings(settings, {}))
    report(added, as_json, f"{challenger} learns beside {name}.")


@challengers.command("list")
def list_challengers(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """Compare the challengers with the model."""
    with connect(url) as client:
        report(client.challengers(name), as_json, views.print_challengers)


def _print_challenger(challenger: Content) -> None:
    print_pairs(challenger["comparison"])
    print_pairs(challenger["spec"], "spec")
    views.print_quality(challenger["metrics"])


@challengers.command("show")
def show_challenger(name: Name, challenger: str, url: Url = None, as_json: AsJson = False) -> None:
    """Show a challenger's spec and quality."""
    with connect(url) as client:
        report(client.challenger(name, challenger), as_json, _print_challenger)


@challengers.command()
def promote(name: Name, challenger: str, url: Url = None, as_json: AsJson = False) -> None:
    """Swap a challenger and the model."""
    with connect(url) as client:
        report(client.promote(name, challenger), as_json, f"{challenger} now answers for {name}.")


@challengers.command("delete")
def delete_challenger(
    name: Name, challenger: str, url: Url = None, as_json: AsJson = False
) -> None:
    """Delete a challenger."""
    with connect(url) as client:
        client.delete_challenger(name, challenger)
    report({"deleted": challenger}, as_json, f"Deleted the challenger {challenger}.")


@snapshots.command()
def save(name: Name, tag: str, url: Url = None, as_json: AsJson = False) -> None:
    """Save the model under a tag."""
    with connect(url) as client:
        report(client.snapshot(name, tag), as_json, f"Saved {name} as {tag}.")


@snapshots.command("list")
def list_snapshots(name: Name, url: Url = None, as_json: AsJson = False) -> None:
    """List a model's snapshots."""
    with connect(url) as client:
        report(client.snapshots(name), as_json, print_table)


@snapshots.command()
def restore(
    name: Name, tag: str, yes: Yes = False, url: Url = None, as_json: AsJson = False
) -> None:
    """Roll the model back to a snapshot."""
    confirm(f"Discard what {name} has learned since {tag}?", yes)
    with connect(url) as client:
        model = client.restore(name, tag)
    report(model, as_json, f"{name} is back at {tag}, with {counted(model['events'], 'event')}.")


@snapshots.command("delete")
def delete_snapshot(name: Name, tag: str, url: Url = None, as_json: AsJson = False) -> None:
    """Delete a snapshot."""
    with connect(url) as client:
        client.delete_snapshot(name, tag)
    report({"deleted": tag}, as_json, f"Deleted the snapshot {tag}.")
