"""A script that executes the runs of a suite with whichever revision of eegboard is on its module search path.

    python -P driver.py DIRECTORY

It reads `DIRECTORY/plan.json`, and writes `DIRECTORY/report.json` with a copy of each result file. The revision may be
older than this file, so the script uses only the public API of eegboard, and the error messages that start with
"Unknown". If such a message changes, the gate fails; it cannot pass by mistake.
"""

import dataclasses
import inspect
import json
import re
import shutil
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

# No module of the package imports this script, and the types of the revision under test are unknown.
eegboard: Any = import_module("eegboard")

EVALUATE_DATA_OPTIONS = {"classes", "window", "unit"}  # keywords of `evaluate`; all others need a `DataConfig`
UNKNOWN_NAME_PATTERN = re.compile(r"Unknown (dataset|protocol|method|setting) '(.+?)'\.")


def execute_plan(directory: Path) -> None:
    """Execute each run of `directory/plan.json`, and write `directory/report.json`."""
    plan = json.loads((directory / "plan.json").read_text(encoding="utf-8"))
    package_directory = Path(eegboard.__file__).resolve().parent
    if plan["package_directory"] and package_directory != Path(plan["package_directory"]).resolve():
        sys.exit(f"eegboard was imported from {package_directory}, expected {plan['package_directory']}.")
    reports = []
    for run_index, run in enumerate(plan["runs"]):
        report: dict[str, Any] = {"results": [], "unknown_names": [], "error": "", "error_type": ""}
        try:
            outputs = evaluate_run(run, plan, directory / "output", report["unknown_names"])
        except Exception as error:
            if not isinstance(error, eegboard.InputError):
                traceback.print_exc()
            report |= {"error": str(error), "error_type": type(error).__name__}
            outputs = []
        for output_index, output in enumerate(outputs):
            result_path = directory / f"result-{run_index}-{output_index}.json"
            if output.path:
                shutil.copyfile(output.path, result_path)
            else:  # `evaluate` writes no file for a method that does not apply
                result_path.write_text(output.result.model_dump_json(), encoding="utf-8")
            report["results"].append(result_path.name)
        reports.append(report)
    (directory / "report.json").write_text(json.dumps(reports), encoding="utf-8")


def evaluate_run(
    run: dict[str, Any], plan: dict[str, Any], output_directory: Path, unknown_names: list[str]
) -> list[Any]:
    """Call `evaluate`. On the base side, omit each name that the revision lacks, and append it to `unknown_names`."""
    if plan["is_base"] and (unsupported_names := find_unsupported_arguments(run)):
        unknown_names += [run["dataset"], *unsupported_names]
        return []
    dataset, arguments = build_dataset(run), dict(run["arguments"])
    if run["data_options"].keys() <= EVALUATE_DATA_OPTIONS:
        arguments |= run["data_options"]
    else:
        dataset = dataclasses.replace(import_data_config().parse(run["data_options"]), dataset=dataset)
    arguments |= {"seeds": plan["seeds"], "jobs": plan["jobs"], "device": plan["device"], "out": output_directory}
    methods, protocols, settings = run["methods"], run["protocols"], run["settings"]
    while methods and (protocols or not run["protocols"]):
        try:
            return eegboard.evaluate(dataset, protocols, methods, settings=settings, **arguments)
        except eegboard.InputError as error:
            match = UNKNOWN_NAME_PATTERN.match(str(error))
            if not plan["is_base"] or match is None or match[2] in unknown_names:
                raise
            kind, name = match.groups()
        unknown_names.append(name)
        if kind == "dataset":
            break
        if kind == "method":
            methods = [method for method in methods if method != name]
        elif kind == "protocol":
            protocols = [protocol for protocol in protocols if protocol != name]
        else:
            settings = {key: value for key, value in settings.items() if key != name}
    return []


def find_unsupported_arguments(run: dict[str, Any]) -> list[str]:
    """Return the arguments, data options and dataset fields of `run` that this revision does not have."""
    parameters = inspect.signature(eegboard.evaluate).parameters
    names = [name for name in run["arguments"] if name not in parameters]
    if config_options := run["data_options"].keys() - EVALUATE_DATA_OPTIONS:
        config_type = import_data_config()
        names += sorted(config_options - set(inspect.signature(config_type).parameters if config_type else ()))
    paradigm = (run["generator"] or {}).get("paradigm", "motor-imagery")
    if paradigm != "motor-imagery" and "paradigm" not in inspect.signature(eegboard.Dataset).parameters:
        names.append("paradigm")
    return names


def import_data_config() -> Any:
    """Return the class `DataConfig`, or None in a revision that does not export it."""
    return getattr(eegboard, "DataConfig", None)


def build_dataset(run: dict[str, Any]) -> Any:
    """Return the first argument of `evaluate`: a name, a path, or a `Dataset` for generated trials."""
    generator = run["generator"]
    if generator is None:
        return run["dataset"]
    if "sim_things" in generator:
        return import_module("eegboard.datasets.sim_things").sim_things(**generator["sim_things"])
    paradigm_field = {} if generator["paradigm"] == "motor-imagery" else {"paradigm": generator["paradigm"]}
    return eegboard.Dataset(
        generator["name"],
        subjects=tuple(generator["trial_files"]),
        files=lambda subject: (),  # the bytes depend on the CPU's rounding, so `options` identifies the data
        read=partial(read_trials, generator),
        window=tuple(generator["window"]),
        band=None,
        protocols=("loso",),
        simulated=True,
        options=generator["options"],
        **paradigm_field,
    )


def read_trials(generator: dict[str, Any], subject: str) -> Iterator[Any]:
    """Yield the `Trials` that the working tree generated for `subject`."""
    with np.load(generator["trial_files"][subject]) as arrays:
        signals, labels = arrays["X"], arrays["label"]
    yield eegboard.Trials(
        X=signals,
        sfreq=generator["sfreq"],
        channels=tuple(generator["channels"]),
        subject=np.full(len(labels), subject),
        session=np.full(len(labels), "1"),
        run=np.full(len(labels), "1"),
        label=labels,
        stimulus=np.full(len(labels), ""),
        group=np.arange(len(labels)).astype(str),
    )


if __name__ == "__main__":
    execute_plan(Path(sys.argv[1]))
