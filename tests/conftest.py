import pytest

from fastfit.solve.quick import shortcut
from fastfit.solve.search.starts import Searcher


@pytest.fixture
def searches(monkeypatch):
    """A list of the single fits that go past the judgement of their start, and draw candidates."""
    made, run = [], Searcher.run

    def run_without_work(self, kernel, *arguments):
        self.search.work = 0.0
        answer = run(self, kernel, *arguments)
        made.extend([self.problem] * self.search.exhausted)
        return answer

    monkeypatch.setattr(shortcut.Route, "fit", lambda *arguments: None)
    monkeypatch.setattr(Searcher, "run", run_without_work)
    return made
