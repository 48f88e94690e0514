"""Explain crashes without gdb: cores, GPU dumps, pasted text, saved --json lines, folders of them, or `-` for stdin.

One input gets a report, and several get a table. A binary or debug file among them is used for the others.
Exit code: 0 a fault was found, 1 no fault, 2 an input could not be read."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, islice

from gdbext.cli.console import Console, StreamConsole
from gdbext.cli.failure import EXIT_ERROR, one_line
from gdbext.cli.options import add_cpu_argument, add_gpu_argument, add_jobs_argument, chosen_cpu, chosen_jobs
from gdbext.cli.output import Output, add_output_arguments
from gdbext.diagnose.explain import explain
from gdbext.errors import InputError
from gdbext.inputs.content import STDIN, Content, Options, crash_in, opened, options_for
from gdbext.inputs.sources import sources_for
from gdbext.render.document import Code, Paragraph
from gdbext.render.json import from_dict, to_dict
from gdbext.render.safe import printable
from gdbext.render.schema import Object, error_object

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cpu_argument(parser)
    add_gpu_argument(parser)
    parser.add_argument("--exe", metavar="FILE", help="the program that crashed, if it is not where the core says")
    parser.add_argument(
        "--sysroot",
        metavar="DIR",
        action="append",
        help="the root of the machine or container that the core came from; may be repeated",
    )
    parser.add_argument(
        "--symbols",
        metavar="PATH",
        action="append",
        help="a binary or debug file, or a folder to search for them by build-id; may be repeated",
    )
    parser.add_argument("--debuginfod", action="store_true", help="fetch missing files from $DEBUGINFOD_URLS")
    parser.add_argument("--backtrace", action="store_true", help="add the frames of a core; this runs gdb")
    parser.add_argument("--each", action="store_true", help="a full report on each input, not a table")
    add_jobs_argument(parser, "read N inputs at once")
    add_output_arguments(parser)
    parser.add_argument("inputs", nargs="+", metavar="INPUT")


def run(args: argparse.Namespace, console: Console) -> int:
    jobs = chosen_jobs(args)
    output = Output(args, console)
    sources = sources_for(args.inputs, args.output)
    options = options_for(
        chosen_cpu(args),
        args.gpu,
        args.exe,
        args.sysroot,
        args.backtrace,
        args.symbols,
        args.debuginfod,
        sources.programs,
    )
    # Lines that stream to the terminal are their own progress.
    streams = (output.json or args.each) and not args.output and sys.stdout.isatty()
    answers = _answers(sources.inputs, options, jobs, show_progress=not streams)
    codes = set()

    def noted(answer: Object) -> Object:
        codes.add(EXIT_ERROR if "error" in answer else int(answer.get("verdict") in ("no-fault", "runs", "unsure")))
        if "error" in answer and (not output.json or args.output):
            StreamConsole(sys.stderr).write(f"gdbext: {printable(answer['error'])}\n")
        return answer

    if output.json:
        for answer in map(noted, answers):
            output.write_json(answer)
    else:
        _show(map(noted, answers), output, args.each)
    return EXIT_ERROR if EXIT_ERROR in codes else min(codes, default=1)


def _show(answers: Iterator[Object], output: Output, each: bool) -> None:
    from gdbext.render.results import document_of

    first = list(islice(answers, 2))
    fleet, several = None, len(first) > 1
    if several and not each:
        from gdbext.render.fleet import Fleet

        fleet = Fleet()
    for answer in chain(first, answers):
        if fleet is not None and ("verdict" in answer or "error" in answer) and "files" not in answer:
            fleet.add(answer)
        elif "error" not in answer:
            title = [Paragraph([Code(str(answer["input"])), ":"])] if several and "input" in answer else []
            output.show([*title, *document_of(from_dict(answer))])
    if fleet:
        output.show(fleet.document())


def _answers(inputs: list[str], options: Options, jobs: int, show_progress: bool) -> Iterator[Object]:
    read = partial(_read, options=options)
    if len(inputs) == 1:
        yield from read(inputs[0])
        return
    from gdbext.cli.progress import with_progress
    from gdbext.workers import in_parallel

    # Workers have no standard input. And once one input is done, they inherit the imports and caches that it filled.
    here = inputs.index(STDIN) + 1 if STDIN in inputs else 1
    results = chain(map(read, inputs[:here]), in_parallel(read, inputs[here:], jobs, _killed))
    finder = options.search.finder
    with finder.trees.shared() if finder.folders else nullcontext():
        yield from chain.from_iterable(with_progress(results, len(inputs), "Reading") if show_progress else results)


def _read(name: str, options: Options) -> list[Object]:
    try:
        with opened(name) as source:
            if source.content is not Content.SAVED:
                return [to_dict(explain(crash_in(source, options)))]
            from gdbext.render.saved import saved_objects

            found = saved_objects(source)
            return [error_object(name, one_line(item)) if isinstance(item, InputError) else item for item in found]
    except Exception as error:  # one bad input does not stop the rest
        return [error_object(name, one_line(error))]


def _killed(name: str) -> list[Object]:
    return [error_object(name, f"the process that read {name} was killed. Was the file changing, or memory short?")]
