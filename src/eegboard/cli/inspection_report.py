"""The text and the figure of `eegboard inspect`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from eegboard._utils.errors import InputError
from eegboard.datasets.data_config import DataConfig
from eegboard.datasets.dataset import Dataset
from eegboard.datasets.io import events, reading
from eegboard.datasets.io.directory import find_selected_files
from eegboard.datasets.io.formats import open_file
from eegboard.datasets.io.layout import RecordingFile, list_recording_paths
from eegboard.datasets.io.mne_epochs import StoredEpochs
from eegboard.datasets.io.sessions import format_date
from eegboard.datasets.public import load_trials
from eegboard.datasets.registry import is_directory_source, resolve_dataset
from eegboard.datasets.trials import Trials, get_unique_values

MAX_LISTED_NAMES = 20
MAX_PLOTTED_CLASSES = 10
MAX_PLOTTED_CHANNELS = 6
MAX_SPECTRUM_TRIALS = 200  # per class


def iterate_report_lines(config: DataConfig, output_directory: Path) -> Iterator[str]:
    """Yield the lines of the report, and write its figure to `output_directory`.

    If a run would refuse the data, the report gives the cause after what can be read. `InputError` is raised only if
    there is nothing to show.
    """
    directory = Path(config.dataset).expanduser()
    if is_directory_source(config.dataset) and list_recording_paths(directory):
        yield from _describe_files(directory, config)
    else:
        dataset = resolve_dataset(config)
        yield f"{dataset.name} has {len(dataset.subjects)} subjects: {_join_names(dataset.subjects)}"
    try:
        dataset = resolve_dataset(config)
        trials = load_trials(config)
    except InputError as error:
        yield ""
        yield f"A run would be refused: {error}"
        return
    yield ""
    yield from _describe_trials(dataset, trials)
    output_directory.mkdir(parents=True, exist_ok=True)
    figure_path = output_directory / (re.sub(r"[^\w.-]", "_", dataset.name) + ".png")
    _plot_trials(dataset, trials, figure_path)
    yield f"Spectra and class averages: {figure_path}"


def _describe_files(directory: Path, config: DataConfig) -> Iterator[str]:
    try:
        files = find_selected_files(directory, config)
        subject_names = list(dict.fromkeys(file.subject for file in files))
        subjects = Dataset(directory.name, subject_names, lambda _: (), lambda _: ()).select_subjects(config.subjects)
        files = [file for file in files if file.subject in subjects]
    except InputError:  # the cause is reported with the trials
        files = [RecordingFile(path, "?", "?", "?", "", None) for path in list_recording_paths(directory)]
    yield f"Recordings ({len(files)})"
    previous_channel_lines: list[str] = []
    for file in files:
        task = f", task {file.task}" if file.task else ""
        yield f"  {file.path}: subject {file.subject}, session {file.session}, run {file.run}{task}"
        try:
            # Without the channel options, a wrong one cannot hide the file's contents.
            source = open_file(file, replace(config, pick_channels=()))
            date = format_date(reading.read_start_time(file, replace(config, pick_channels=()))) or "no date"
            if isinstance(source, StoredEpochs):
                start, stop = source.window
                yield f"    {len(source.X)} epochs from {start:g} to {stop:g} s at {source.sfreq:g} Hz, {date}"
                yield f"    events in epochs: {_format_counts(source.events.tolist())}"
                event_sources = events.read_external_sources(file, None)
            else:
                yield f"    {source.raw.duration:g} s at {source.raw.info['sfreq']:g} Hz, {date}"
                for event_source in events.read_internal_sources(source, config):
                    yield f"    events in {event_source.describe_events(MAX_LISTED_NAMES)}"
                event_sources = events.read_external_sources(file, source)
            for event_source in event_sources:
                yield f"    events in the events file, {event_source.describe_events(MAX_LISTED_NAMES)}"
            selection, notes = reading.select_file_channels(
                file, source, reading.read_channel_table(file, source), config
            )
            channel_lines = [f"    channels kept ({len(selection)}): {', '.join(selection.values())}"]
            channel_lines += [f"    {note}" for note in notes]
            yield from ["    channels as above"] if channel_lines == previous_channel_lines else channel_lines
            previous_channel_lines = channel_lines
        except InputError as error:
            yield f"    {error}"


def _describe_trials(dataset: Dataset, trials: Trials) -> Iterator[str]:
    start, stop = dataset.window
    name = f"{dataset.name} (simulated)" if dataset.simulated else dataset.name
    band = f"{dataset.band[0]:g}-{dataset.band[1]:g} Hz" if dataset.band else "as stored"
    yield f"{name}: {len(trials):,} trials at {trials.sfreq:g} Hz, from {start:g} to {stop:g} s after the cue"
    yield f"  Paradigm: {dataset.paradigm}. Band: {band}. Default protocols: {', '.join(dataset.protocols)}."
    yield f"  Channels ({len(trials.channels)}): {', '.join(trials.channels)}"
    yield f"  Classes ({len(set(trials.label))}): {_format_counts(trials.label.tolist())}"
    yield f"  Subjects ({len(set(trials.subject))}), with their sessions in order:"
    for subject in get_unique_values(trials.subject):
        is_subject = trials.subject == subject
        for session in get_unique_values(trials.session[is_subject]):
            rows = np.flatnonzero(is_subject & (trials.session == session))
            date = f" ({trials.date[rows[0]]})" if trials.date[rows[0]] else ""
            yield f"    subject {subject}, session {session}{date}: {_format_counts(trials.label[rows].tolist())}"
    if not trials.session_order_known.all():
        subjects = get_unique_values(trials.subject[~trials.session_order_known])
        yield f"  The session order is unknown for subject {_join_names(subjects)}. Give it with --session-order."
    if trials.notes:
        yield "  Left out or corrected:"
        yield from (f"    {note}" for note in trials.notes)


def _plot_trials(dataset: Dataset, trials: Trials, path: Path) -> None:
    """Plot each class's spectrum, and its average on the channels on which the classes' averages differ most."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from scipy.signal import welch

    labels = sorted(label for label, _ in Counter(trials.label.tolist()).most_common(MAX_PLOTTED_CLASSES))
    class_masks = [trials.label == label for label in labels]
    averages = np.stack([trials.X.mean(axis=0, where=mask[:, None, None]) for mask in class_masks])
    contrast = averages.var(axis=0).mean(axis=-1) if len(labels) > 1 else averages[0].var(axis=-1)
    channel_indices = np.sort(contrast.argsort()[-MAX_PLOTTED_CHANNELS:])
    times = dataset.window[0] + np.arange(trials.X.shape[-1]) / trials.sfreq
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(12, 7), layout="constrained")
        figure.suptitle(f"{dataset.name} (simulated)" if dataset.simulated else dataset.name)
        spectrum_panel, average_panel = figure.subfigures(1, 2, squeeze=False)[0]
        spectrum_axes = spectrum_panel.subplots()
        for mask in class_masks:
            rows = np.flatnonzero(mask)
            rows = rows[:: max(1, len(rows) // MAX_SPECTRUM_TRIALS)]
            frequencies, power = welch(trials.X[rows], trials.sfreq, nperseg=min(len(times), round(2 * trials.sfreq)))
            is_shown = (frequencies > 0) & (frequencies <= (1.5 * dataset.band[1] if dataset.band else np.inf))
            decibels = 10 * np.log10(np.maximum(power.mean(axis=(0, 1)), 1e-12))
            spectrum_axes.plot(frequencies[is_shown], decibels[is_shown])
        spectrum_axes.set(title="Spectra, mean over channels", xlabel="Frequency (Hz)", ylabel="Power (dB µV²/Hz)")
        spectrum_axes.legend(spectrum_axes.lines, [f" {label}" for label in labels], title="Class")
        average_axes = average_panel.subplots(len(channel_indices), sharex=True, squeeze=False)[:, 0]
        for axes, channel_index in zip(average_axes, channel_indices, strict=True):
            axes.plot(times, averages[:, channel_index].T, linewidth=1)
            axes.set_ylabel(f"{trials.channels[channel_index]} (µV)")
        average_axes[0].set_title("Class averages, on the channels where they differ most")
        average_axes[-1].set_xlabel("Time after the cue (s)")
        figure.savefig(path, dpi=110)


def _format_counts(names: Iterable[str]) -> str:
    return _join_names([f"{name} ({count:,})" for name, count in sorted(Counter(names).items())])


def _join_names(names: Iterable[str]) -> str:
    names = list(names)
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[:MAX_LISTED_NAMES], f"and {len(names) - MAX_LISTED_NAMES} more"]
    return ", ".join(names)
