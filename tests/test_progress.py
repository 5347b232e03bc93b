import logging

from kinlocus import progress


def test_long_steps_log_an_occasional_line(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    with progress.track("Scanning", 4000) as advance:
        advance(1000)
        monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
        advance(1000)
    with progress.track("Reading", None) as advance:
        advance(5)
    assert caplog.messages == ["Scanning: 2,000 of 4,000 (50%)", "Reading: 5"]


def test_a_bar_shows_its_description_as_written(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_bars(), progress.track("trait [/b]", 10) as advance:
        advance(5)
    assert "trait [/b]" in capsys.readouterr().err
