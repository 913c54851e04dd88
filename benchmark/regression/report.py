"""The gate's verdicts as Markdown and as JUnit XML."""

from collections.abc import Sequence
from xml.etree import ElementTree

from eegboard._utils import markdown
from eegboard.benchmark.regression.verdict import RegressionCheckResult, ScoreComparison, format_subject_drops

METRIC_TITLES = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "auc": "AUC"}


def format_markdown(verdicts: Sequence[RegressionCheckResult], reference_name: str) -> str:
    """Return a heading and a table, with the failing rows first.

    Parameters
    ----------
    verdicts : sequence of RegressionCheckResult
    reference_name : str
        What the scores in parentheses are, such as "baseline".
    """
    failure_count = sum(not verdict.passed for verdict in verdicts)
    if failure_count:
        title = f"The gate failed in {failure_count} of {len(verdicts)} rows"
    else:
        title = f"The gate passed in all {len(verdicts)} rows"
    metrics = [metric for metric in METRIC_TITLES if any(metric in verdict.scores for verdict in verdicts)]
    header = ["Row", "Verdict", *(f"{METRIC_TITLES[metric]} ({reference_name})" for metric in metrics), "Why"]
    rows = []
    for verdict in sorted(verdicts, key=lambda verdict: (verdict.passed, verdict.status in ("ok", "identical"))):
        scores = [_format_score(verdict.scores[metric]) if metric in verdict.scores else None for metric in metrics]
        rows.append([verdict.name, verdict.status, *scores, _format_detail(verdict)])
    sections = [f"## {title}", markdown.format_table(header, rows)]
    statuses = {verdict.status for verdict in verdicts}
    if "changed" in statuses:
        sections.append("If a change is intended, raise the version of what changed, as in `@method(version=2)`.")
    if statuses & {"drop", "jump", "new", "task changed"}:
        sections.append("If a change is intended, record it with `eegboard regress --update`.")
    return "\n\n".join(sections)


def format_junit(verdicts: Sequence[RegressionCheckResult]) -> bytes:
    """Return a JUnit report with a test case for each verdict, whose properties hold its scores."""
    root, suite = _build_junit_suite(len(verdicts), sum(not verdict.passed for verdict in verdicts), 0)
    for verdict in verdicts:
        name, detail = markdown.sanitize_line(verdict.name), markdown.sanitize_line(_format_detail(verdict))
        case = ElementTree.SubElement(suite, "testcase", classname="regress", name=name, time=f"{verdict.seconds:.3f}")
        properties = ElementTree.SubElement(case, "properties")
        ElementTree.SubElement(properties, "property", name="verdict", value=verdict.status)
        for metric, score in verdict.scores.items():
            values = {
                metric: score.current,
                f"{metric}_reference": score.reference,
                f"{metric}_tolerance": score.tolerance,
            }
            for property_name, value in values.items():
                if value is not None:
                    ElementTree.SubElement(properties, "property", name=property_name, value=f"{value:.6f}")
        score_lines = [f"{metric}: {_format_score(score)}" for metric, score in verdict.scores.items()]
        if verdict.passed:
            ElementTree.SubElement(case, "system-out").text = "\n".join([*score_lines, detail]).strip()
        else:
            ElementTree.SubElement(case, "failure", type=verdict.status, message=detail).text = "\n".join(score_lines)
    return _serialize_xml(root)


def format_junit_error(message: str) -> bytes:
    """Return a JUnit report with one error, for a gate that ended without verdicts."""
    root, suite = _build_junit_suite(1, 0, 1)
    case = ElementTree.SubElement(suite, "testcase", classname="regress", name="suite")
    ElementTree.SubElement(case, "error", type="failed", message=markdown.sanitize_line(message))
    return _serialize_xml(root)


def _format_score(score: ScoreComparison) -> str:
    if score.reference is None:
        return f"{score.current:.3f}"
    if score.tolerance is not None:
        return f"{score.current:.3f} ({score.reference:.3f} ± {score.tolerance:.3f})"
    if score.current == score.reference:
        return f"{score.current:.3f} ({score.reference:.3f})"
    return f"{score.current:.3f} ({score.reference:.3f}, {score.current - score.reference:+.3f})"


def _format_detail(verdict: RegressionCheckResult) -> str:
    if not verdict.subject_drops:
        return verdict.detail
    return f"{verdict.detail} Subjects that fell most: {format_subject_drops(verdict.subject_drops)}.".strip()


def _build_junit_suite(
    test_count: int, failure_count: int, error_count: int
) -> tuple[ElementTree.Element, ElementTree.Element]:
    root = ElementTree.Element("testsuites")
    attributes = {
        "name": "eegboard",
        "tests": str(test_count),
        "failures": str(failure_count),
        "errors": str(error_count),
    }
    return root, ElementTree.SubElement(root, "testsuite", attributes)


def _serialize_xml(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
