import asyncio
import gc
import threading
import weakref

import pytest
from ipywidgets.widgets.widget import _instances
from onh_widgets import ROCPanel, Workbench
from onh_widgets.work import in_background
from sklearn.linear_model import LogisticRegression


@pytest.fixture
def slow(monkeypatch):
    """A classifier whose folds wait for `slow.go`, and are counted in `slow.folds`."""
    monkeypatch.setattr("onh_toolkit.cohort.jobs.TRIAL_SHARE", float("inf"))  # so no worker starts

    class Slow(LogisticRegression):
        go, folds = threading.Event(), []

        def fit(self, X, y):
            self.folds.append(threading.current_thread())
            assert self.go.wait(120)
            return super().fit(X, y)

    return Slow(max_iter=1000)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


def test_training_leaves_the_other_tabs_usable_and_can_be_cancelled(cohort, slow, on_show):
    async def use():
        roc.methods.tick("Slow")
        await until(lambda: slow.folds)
        assert list(roc.rocs) == ["Bayes classifier"] and roc.curves.figure
        assert "Cancel" in on_show(progress) and "Slow" in on_show(progress)
        groups = bench.tab("Cohort")
        await until(lambda: groups.groups.figure)
        bench.tab("ROC")
        progress.cancel.click()
        slow.go.set()
        slow.folds[0].join()
        assert len(slow.folds) == 1 and "cancelled" in roc.faults.value
        progress.resume.click()
        await until(lambda: "Slow" in roc.rocs)
        assert not roc.faults.value and "Cancel" not in on_show(progress)

    async def as_from_the_page():
        with in_background():
            await use()

    bench = Workbench(cohort, {"Slow": slow})
    roc, progress = bench.tab("ROC"), bench.state.work.progress

    asyncio.run(as_from_the_page())


def test_python_waits_for_what_the_page_began(cohort, slow):
    async def tick():
        with in_background():
            panel.methods.tick("Slow")
        slow.go.set()
        assert len(panel.results.scores("Slow")) == len(cohort) and len(slow.folds) == 10

    panel = ROCPanel(cohort, models={"Slow": slow})
    asyncio.run(tick())


def test_a_closed_workbench_is_freed(cohort):
    counts = []
    for _ in range(2):
        bench = Workbench(cohort)
        held = [weakref.ref(bench.tab(title)) for title in bench.tabs.options]
        held += [weakref.ref(bench), weakref.ref(bench.state)]
        bench.close()
        del bench
        gc.collect()
        assert not any(each() for each in held)
        counts.append(len(_instances))
    assert counts[0] == counts[1]
