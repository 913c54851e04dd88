from eegboard.cli.summary_tables import print_tables
from tests.helpers.result_factory import ACCURACIES, NOISE, make_fake_result, make_variant


def test_table_has_board_ranks_and_notes_within_80_columns(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    print_tables(
        [
            make_fake_result("best", ACCURACIES),
            make_fake_result("best", ACCURACIES + 0.05, method=make_variant(epochs=2)),
            make_fake_result("guesses", 0.5 + NOISE),
            make_fake_result("x" * 100, ACCURACIES, method={"lane": "adaptive"}),
            make_fake_result("broken", ACCURACIES, status="failed", error="[bold]no layer[/bold]", folds=[]),
        ]
    )
    output = capsys.readouterr().out
    assert max(map(len, output.splitlines())) <= 80
    text = " ".join(output.split())
    for expected in ("1 best 82.0", "– best epochs=2 87.0", "2 guesses 50.2", "Adaptive lane: 1 xxx"):
        assert expected in text
    assert "guesses: does not beat chance" in text and "broken: failed: [bold]no layer[/bold]" in text
