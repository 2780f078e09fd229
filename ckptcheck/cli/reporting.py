"""What the commands that print a report share: their declared options, the printing and the exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ckptcheck.reports import FORMATS, render

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from ckptcheck.records.options import Declaration
    from ckptcheck.reports.report import Report

CANNOT_CHECK = 2
INTERRUPTED = 130

# Whether a path exists or can be read is for the check to say, in its report.
PATH = click.Path(readable=False)

_Options = TypeVar("_Options", bound="DataclassInstance")


class ReportingCommand(click.Command):
    """Its function takes the parameters that decorate it, and returns a report. `chosen` has the rest."""

    callback: Callable[..., Report]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.own = list(self.params)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        # Added only now, since listing the commands needs no options.
        if self.params == self.own:
            from ckptcheck.records.options import options_of

            self.params += [_parameter(*one) for one in options_of(str(self.name)).items()]
            self.params += _output_options()
        return super().get_params(ctx)

    def answer(self, given: dict[str, Any]) -> Report:
        from ckptcheck.reports.report import judged

        # numpy would start a spinning thread on each core, beside ours. A dry run needs its own.
        if self.name != "run":
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        report = self.callback(**{str(one.name): given[str(one.name)] for one in self.own})
        return judged(report, given["ignore"], given["fail_on"])

    def invoke(self, ctx: click.Context) -> None:
        from ckptcheck.cli.report_files import saving_reports
        from ckptcheck.records.options import JUDGING

        format_name, report_files = ctx.params.pop("format_name"), ctx.params.pop("report_files")
        verbose = ctx.params.pop("verbose")
        arguments = [value for name, value in ctx.params.items() if name not in JUDGING]
        with saving_reports(report_files, arguments) as save:
            try:
                report = self.answer(ctx.params)
            except KeyboardInterrupt:
                click.echo("interrupted", err=True)
                sys.exit(INTERRUPTED)
            write(_rendered(report, format_name, verbose))
            is_saved = save(report)
        sys.exit(report.exit_status if is_saved else CANNOT_CHECK)


def chosen(holder: type[_Options]) -> _Options:
    """The options that the running command was given."""
    from ckptcheck.records.options import filled

    return filled(holder, click.get_current_context().params)


def write(text: str) -> None:
    """Print to stdout, in whatever encoding the console has. A closed pipe ends quietly."""
    if sys.stdout is None:
        return
    encoding = sys.stdout.encoding or "utf-8"
    if not "█".encode(encoding, "ignore"):
        text = text.replace("█", "#")
    try:
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            click.echo(f"the output could not be written: {(error.strerror or '').lower()}", err=True)
            sys.exit(CANNOT_CHECK)


def _parameter(name: str, option: Declaration) -> click.Parameter:
    from ckptcheck.records import option_kinds as kinds

    kind = option.kind

    def read(_ctx: click.Context, _param: click.Parameter, given: Any) -> Any:
        try:
            return option.default if given is None else kind.from_words(given)
        except ValueError as error:
            refusal = click.UsageError if kind is kinds.TRAILING_WORDS else click.BadParameter
            raise refusal(str(error)) from None

    def complete(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
        return [word for word in kind.choices() if word.startswith(start)]

    if kind is kinds.TRAILING_WORDS:
        return click.Argument([name], metavar=option.metavar, nargs=-1, callback=read)
    if kind is kinds.SWITCH:
        return click.Option([option.flag, name], is_flag=True, help=option.help)
    if kind is kinds.PATH:
        return click.Option([option.flag, name], type=PATH, metavar=option.metavar, help=option.help)
    metavar = option.metavar
    if metavar is None and kind.choices():
        metavar = f"[{'|'.join(kind.choices())}]"
    return click.Option(
        [option.flag, name],
        metavar=metavar,
        multiple=kind.is_repeated,
        callback=read,
        shell_complete=complete,
        help=option.help,
    )


def _output_options() -> list[click.Option]:
    return [
        click.Option(
            ["--format", "format_name"],
            type=click.Choice(list(FORMATS)),
            default="text",
            help="What to print.",
        ),
        click.Option(
            ["--report", "report_files"],
            metavar="FORMAT=FILE",
            callback=_report_files,
            multiple=True,
            help="Also write the report to a file, as in sarif=report.sarif. Repeatable.",
        ),
        click.Option(
            ["-v", "--verbose"], is_flag=True, help="List all that was checked, and all that was not."
        ),
    ]


def _report_files(
    _ctx: click.Context, _param: click.Parameter, values: Iterable[str]
) -> list[tuple[str, str]]:
    files = []
    for value in values:
        format_name, _, path = value.partition("=")
        if format_name not in FORMATS or not path:
            raise click.BadParameter(
                f"{value!r} is not FORMAT=FILE, with one of {', '.join(FORMATS)} as FORMAT"
            )
        files.append((format_name, os.path.expanduser(path)))
    return files


def _rendered(report: Report, format_name: str, verbose: bool) -> str:
    if format_name != "text":
        return render(report, format_name)
    from ckptcheck.reports import terminal
    from ckptcheck.reports.shown_rows import shown_rows

    wants_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    colour = wants_colour and sys.stdout is not None and sys.stdout.isatty()
    return shown_rows(report, colour) + terminal.render(report, colour, verbose)
