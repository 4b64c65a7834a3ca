"""A seeded random walk over the workbench, judged by what the page prints.

A `Walk` keeps its own account of what the user has asked for. Each tab is a `Tab`: its methods
named `move_...` act on the page and on the account, and `check` compares the page with values that
are worked out here, with no panel. To walk over something new, add a move or a `Tab`.
"""

import json
import random
import re
import time
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from playwright.sync_api import expect
from sklearn.metrics import confusion_matrix, roc_auc_score

import onh_toolkit as onh
from onh_toolkit.datasets.synthetic import demo_cohort

VERDICTS = ["clear", "normal", "glaucoma", "unsure", "poor image", "poor fit"]  # by key
NOTES = ["0.8 cup", "2 haemorrhages", "10", "notch at 5", "<b>pale</b>"]
SCORES = {"Bayes classifier": "Bayes classifier", "SAS": "Shape abnormality score (SAS)"}
METHODS = {"permutation": "Trend over all visits", "tca": "Topographic change analysis"}
MAX_DELAY_S = 0.03


def odd_cohort(notes=None):
    """Make synthetic eyes, of which every other one lies outside the sliders' ranges."""
    table, scans = demo_cohort(people=24)
    odd = [replace(s, depth=s.depth + 4 + 0.5 * s.x) if n % 2 else s for n, s in enumerate(scans)]
    odd[0] = replace(odd[0], id="<img src=x onerror=alert(1)>")
    table = table.rename(index={table.index[0]: odd[0].id})
    return onh.Cohort(table, odd, "odd", synthetic=True, notes=notes)


def followed_cohort(notes=None):
    table, scans = demo_cohort(people=3, visits=5)
    return onh.Cohort(table, scans, "followed", synthetic=True, notes=notes)


def slow_down(widget_class):
    """Have the kernel dawdle over each message from the page."""
    handle, delays = widget_class._handle_msg, random.Random(0)
    widget_class._handle_msg = lambda *a: (time.sleep(delays.uniform(0, MAX_DELAY_S)), handle(*a))


class Truth:
    """The right answers, from the toolkit's plain functions."""

    def __init__(self):
        cohort = odd_cohort()
        self.table, self.measures = cohort.table, onh.measure(cohort)
        models = {"Bayes classifier": onh.BayesClassifier(), "SAS": onh.SASClassifier()}
        self.validations = {name: onh.cross_validate(each, cohort) for name, each in models.items()}
        self.scores = {name: each.scores["score"] for name, each in self.validations.items()}
        bayes = onh.BayesClassifier().fit(self.measures, self.table["label"])
        self.probability = bayes.score_table(self.measures)["score"]
        self.fit = cache(lambda id, **start: onh.fit_surface(cohort.scan(id), start or None))
        self.path = cache(
            lambda id: self.validations["SAS"].model_for(id).healthy_reference(cohort.scan(id))
        )


class FollowedTruth:
    """Each eye's change, from `detect_change` on its own scans."""

    def __init__(self):
        self.cohort = followed_cohort()
        self.table, self.change = self.cohort.table, cache(self._change)

    def _change(self, name, method):
        own = self.cohort.select(self.table.index.str.startswith(name))
        return onh.detect_change(own.scans, own.table["date"], method)


class Walk:
    def __init__(self, lab, truth, seed, journal, tabs):
        self.lab, self.truth, self.journal = lab, truth, journal
        self.random, self.ids = random.Random(seed), list(truth.table.index)
        self.eye, self.score, self.threshold = self.ids[1], "Bayes classifier", 0.5
        self.reviewer, self.given = "", {}
        self.tabs = {kind.title: kind(self) for kind in tabs}
        self.tab = self.tabs[tabs[0].title]

    def go(self, rounds):
        """In each round, visit every tab and make every move there, in a random order."""
        self.check("the opening")
        for _ in range(rounds):
            for tab in self.shuffled(self.tabs.values()):
                self.lab.press_tab(tab.title)
                self.tab = tab
                self.check(f"opening {tab.title}")
                for move in self.shuffled(name for name in dir(tab) if name.startswith("move_")):
                    getattr(tab, move)()
                    self.check(f"{tab.title}, {move}")

    def shuffled(self, items):
        return sorted(items, key=lambda _: self.random.random())

    def check(self, step):
        print(f"after {step}, on {self.eye}")  # pytest shows the way to a failure
        self.lab.settled()
        self.tab.check()
        expect(self.lab.find(".onh-note").filter(has_text="Saving")).to_have_count(0)
        assert self.stored() == {key: value for key, value in self.given.items() if value}

    def stored(self):
        """Read the last verdict and note on each eye and reviewer from the file itself."""
        lines = self.journal.read_text().split("\n")[1:] if self.journal.exists() else []
        last = {
            (entry["id"], entry["reviewer"], field): entry[field]
            for entry in map(json.loads, lines)
            for field in entry.keys() & {"verdict", "note"}
        }
        return {key: value for key, value in last.items() if value}


class Tab:
    def __init__(self, walk):
        self.walk, self.lab, self.truth, self.random = walk, walk.lab, walk.truth, walk.random

    def shows(self, text, where=".onh-panel"):
        expect(self.lab.find(where).first).to_contain_text(text, use_inner_text=True)

    def drag(self, slider):
        """Drag a slider, and return its number, which must have followed the handle."""
        self.lab.drag(slider, self.random.uniform(0.05, 0.95))
        number = self.lab.read(slider)
        self.lab.slider(slider).get_by_role("slider").press("ArrowRight")
        assert self.lab.read(slider) >= number
        return self.lab.read(slider)

    def find(self):
        self.walk.eye = self.random.choice([id for id in self.walk.ids if id != self.walk.eye])
        self.lab.enter(self.lab.find("input[placeholder='Find an id']"), self.walk.eye)

    def step(self, ids, times=1):
        """Click Next, or near the end Previous, without waiting for the kernel."""
        at = ids.index(self.walk.eye)
        by = times if at + times < len(ids) else -times
        for _ in range(times):
            self.lab.press("Next" if by > 0 else "Previous")
        self.walk.eye = ids[at + by]


class Fit(Tab):
    title = "Fit"

    def __init__(self, walk):
        super().__init__(walk)
        self.starts, self.stage, self.shown = {}, None, None

    @property
    def fit(self):
        return self.truth.fit(self.walk.eye, **self.starts.get(self.walk.eye, {}))

    def move_next(self):
        self.step(sorted(self.walk.ids, key=lambda id: zlib.crc32(id.encode())), times=2)

    def move_find(self):
        self.find()

    def move_stage(self):
        self.stage = int(self.drag("Stage"))

    def move_start(self):
        [automatic] = (
            step for step in self.truth.fit(self.walk.eye).steps if step.stage == "refit"
        )
        start = {name: automatic.params[name] for name in ("x0", "y0", "zm", "s")}
        self.starts[self.walk.eye] = start | {"r0": self.random.randrange(250, 600) / 1000}
        self.lab.enter(self.lab.number("Cup radius"), str(self.starts[self.walk.eye]["r0"]))

    def check(self):
        steps = self.fit.steps
        if self.fit is not self.shown:  # a new fit opens at its end
            self.shown, self.stage = self.fit, len(steps)
        stages = [step.stage for step in steps]
        if 0 < self.stage <= len(steps):
            if stages[self.stage - 1] == "iteration":
                done = stages[: self.stage].count("iteration")
                self.shows(f"Iteration {done} of {stages.count('iteration')}.")
            self.shows(f"{steps[self.stage - 1].params['r0']:.3f}")
        self.shows("from your values" if self.walk.eye in self.starts else "from automatic values")
        assert self.lab.read("Stage") == self.stage


class Model(Tab):
    title, is_new = "Model", True

    def move_mean_eye_and_back(self):
        group = self.random.choice(["normal", "glaucoma"])
        self.lab.press(f"Mean {group} eye")
        self.shows(re.compile(rf"Mean {group} eye\s+P\(G\) = \S+ scores as {group}"))
        self.lab.press("Selected eye")

    def move_drag_and_back(self):
        self.lab.press("Selected eye")
        self.lab.settled()
        radius = self.drag("Cup radius")
        self.shows("reshaped")
        self.lab.drawn("profile", f"Math.abs(traces.r0.x[2] - traces.r0.x[0] - {radius}) < 1e-3")
        self.lab.press("Selected eye")

    def check(self):
        if self.is_new:
            self.is_new = False
            self.lab.press("Selected eye")
        eye = self.walk.eye
        self.shows(f"P(G) = {self.truth.probability[eye]:.2f}")
        self.shows(re.compile(rf"{re.escape(eye)}\s+P\(G\)"))
        for slider, name in {"Depth offset": "z0", "Nasotemporal slant": "a"}.items():
            assert self.lab.read(slider) == float(f"{self.truth.measures.at[eye, name]:.3g}")


class Cohort(Tab):
    title = "Cohort"

    def __init__(self, walk):
        super().__init__(walk)
        self.rows = self.truth.table.join(self.truth.measures[["r0", "zm"]])
        self.least = {}

    def look_at(self, title):
        self.lab.choose("Filter by", title)
        self.lab.settled()

    def move_drag_age(self):
        self.look_at("Age (years)")
        self.lab.drag("From", self.random.uniform(0.1, 0.4))
        self.least["age"] = self.lab.read("From")

    def move_type_radius(self):
        self.look_at("Cup radius r0 (mm)")
        self.least["r0"] = round(self.rows["r0"].quantile(self.random.uniform(0.1, 0.3)), 3)
        self.lab.enter(self.lab.number("From"), str(self.least["r0"]))

    def move_only_look(self):
        for title in self.walk.shuffled(["Diagnosis", "Age (years)", "Cup radius r0 (mm)"]):
            self.lab.choose("Filter by", title)

    def lasso(self):
        """Lasso a part of the map, and give the eyes that must be in it."""
        self.lab.press("Map")
        for menu, title in {"Across": "Cup radius r0 (mm)", "Up": "Cup depth zm (mm)"}.items():
            self.lab.choose(re.compile(f"^{menu}"), title)
        across, up = self.lab.lasso("map", 0.02, self.random.uniform(0.6, 0.9))
        rows = self.passing
        rows = rows[rows["r0"].between(*across) & rows["zm"].between(*up)]
        self.shows(re.compile(rf"\b{len(rows)} eyes: .*exploratory"))
        return rows

    def move_lasso_to_review(self):
        rows = self.lasso()
        self.lab.press("To Review")
        self.shows(f"1 of {len(rows)}", ".onh-which")
        self.walk.eye = self.lab.find(".onh-which b").inner_text()
        assert self.walk.eye in rows.index
        self.lab.press("Cohort")

    def move_lasso_to_roc(self):
        rows = self.lasso()
        self.lab.press("To ROC")
        self.lab.settled()
        self.walk.tabs["ROC"].check(rows.index)
        self.lab.page.get_by_role("checkbox", name=f"subgroup of {len(rows)} eyes").uncheck()
        self.lab.press("Cohort")

    @property
    def passing(self):
        passes = np.ones(len(self.rows), bool)
        for column, least in self.least.items():
            passes &= self.rows[column] >= least
        return self.rows[passes]

    def check(self):
        rows, people = self.passing, self.passing["patient"].nunique()
        self.shows(re.compile(rf"\b{len(rows)} of {len(self.rows)} eyes, {people} people"))


class ROC(Tab):
    title = "ROC"
    prevalence = 5

    def move_drag_threshold(self):
        self.walk.threshold = self.drag("Threshold")

    def move_type_prevalence(self):
        self.prevalence = self.random.choice([2, 10, 0.5])
        self.lab.enter(self.lab.number("Prevalence"), f"{self.prevalence}%")

    def move_score(self):
        [self.walk.score], self.walk.threshold = SCORES.keys() - {self.walk.score}, 0.5
        self.lab.page.get_by_role("checkbox", name=SCORES[self.walk.score]).check()
        self.lab.settled()
        self.lab.choose("Threshold on", SCORES[self.walk.score])

    def check(self, subgroup=slice(None)):
        eyes = self.truth.validations[self.walk.score].scores.loc[subgroup]
        eyes = eyes.query("label >= 0 and score >= 0")
        if eyes.groupby("label")["patient"].nunique().ge(2).sum() < 2:
            return self.shows(re.compile("too few|one class"))
        counts = confusion_matrix(eyes["label"], eyes["score"] >= self.walk.threshold)
        shares = np.array([[100 - self.prevalence], [self.prevalence]]) * 100
        expected = shares * counts / counts.sum(axis=1, keepdims=True)
        cells = self.lab.find(".onh-matrix button")
        expect(cells).to_have_text([re.compile(rf"^{count} ") for count in counts.flat])
        printed = [text.split()[-3].replace(",", "") for text in cells.all_inner_texts()]
        np.testing.assert_allclose(np.array(printed, float), expected.flat, atol=0.501)
        assert self.lab.read("Threshold") == self.walk.threshold


class Review(Tab):
    title = "Review"

    def __init__(self, walk):
        super().__init__(walk)
        self.masked = {}

    def held(self, field):
        return self.walk.given.get((self.walk.eye, self.walk.reviewer, field), "")

    def hold(self, field, value):
        self.walk.given[self.walk.eye, self.walk.reviewer, field] = value

    def type(self):
        text = self.random.choice(NOTES)
        self.lab.page.keyboard.type(text)
        return text

    def judge(self):
        key = self.random.randrange(len(VERDICTS))
        self.lab.page.keyboard.press(f"Alt+{key}")
        return VERDICTS[key].replace("clear", "")

    def hurry(self):
        """Give a verdict and a note while an eye loads: the verdict is taken on it, or refused."""
        verdict, text = self.judge(), self.type()
        if "was not taken" not in self.lab.find(".onh-note").inner_text():
            self.hold("verdict", verdict)
        self.lab.settled()
        before, note = self.held("note"), self.lab.find(".onh-note textarea")
        expect(self.lab.find(".onh-note button").first).to_be_enabled()
        assert note.input_value().replace(" ", "") == (before + text).replace(" ", "")
        self.hold("note", note.input_value())

    def move_verdict_then_note(self):
        self.lab.find(".onh-headline").click()
        self.hold("verdict", self.judge())
        self.lab.page.keyboard.press("End")
        self.hold("note", self.held("note") + self.type())

    def move_find_and_hurry(self):
        self.find()
        self.hurry()

    def move_queue_and_next(self):
        queue = self.lab.find(".onh-moves select").first
        for name in ("Reviewed", "All eyes"):
            queue.select_option(label=name)
            self.lab.settled()
        self.walk.eye = self.walk.ids[0]
        self.step(self.walk.ids)
        self.hurry()

    def move_name_then_click(self):
        self.walk.reviewer = self.random.choice(sorted({"Ada", "Ben"} - {self.walk.reviewer}))
        self.lab.find('input[placeholder="Reviewer\'s name"]').fill(self.walk.reviewer)
        self.lab.press("unsure")
        self.shows("was not taken")

    def move_after_review(self):
        self.lab.find(".onh-headline").click()
        self.hold("verdict", self.judge())
        self.lab.press("After review")
        given = {key[:2]: value for key, value in self.walk.given.items() if key[2] == "verdict"}
        given = {key: value for key, value in (given | self.masked).items() if value}
        eyes = self.truth.validations[self.walk.score].scores.dropna(subset="score").copy()
        for (id, verdict), votes in Counter((id, v) for (id, _), v in given.items()).items():
            if verdict in VERDICTS[1:3] and 2 * votes > sum(id == other for other, _ in given):
                eyes.loc[id, "label"] = int(verdict == "glaucoma")
        area = roc_auc_score(*eyes.query("label >= 0")[["label", "score"]].to_numpy().T)
        self.shows(re.compile(rf"With verdicts as labels\s+{area:.3f}"))

    def move_mask(self):
        mask = self.lab.page.get_by_role("checkbox", name="Masked")
        mask.check()
        self.shows("What is your verdict?")
        expect(self.lab.find(".onh-note button").first).to_be_enabled()
        self.lab.find(".onh-note textarea").fill("")
        self.lab.page.keyboard.type(text := "2 haemorrhages")
        self.shows("Saved.")
        assert not re.search(r"S\d+-O|Diagnosis", self.lab.find(".onh-panel").inner_text())
        self.lab.page.keyboard.press("Alt+2")
        self.shows("Diagnosis")
        self.walk.eye = self.lab.find(".onh-which b").inner_text()
        self.hold("verdict", "glaucoma")
        if "Masked verdict: glaucoma" in self.lab.find(".onh-note").inner_text():
            self.masked[self.walk.eye, self.walk.reviewer] = "glaucoma"
        self.hold("note", text)
        mask.uncheck()

    def check(self):
        walk = self.walk
        score, label = self.truth.scores[walk.score][walk.eye], self.truth.table["label"][walk.eye]
        self.shows(walk.eye, ".onh-which")
        self.shows(f"{walk.score} {score:.3f}; at or over {walk.threshold:g} is called glaucoma")
        call = score >= walk.threshold
        self.shows(f"{call == label} {'positive' if call else 'negative'}")
        expect(self.lab.find(".onh-note button").first).to_be_enabled()
        expect(self.lab.find(".onh-note textarea")).to_have_value(self.held("note"))
        pressed = self.lab.find(".onh-note .mod-active")
        expect(pressed).to_have_text([self.held("verdict")] if self.held("verdict") else [])


class Reference(Tab):
    title = "Healthy reference"
    at = None, 0

    def move_next(self):
        self.step(list(self.truth.scores["SAS"].sort_values(ascending=False, kind="stable").index))

    def move_step(self):
        self.at = self.walk.eye, int(self.drag("Step"))

    def check(self):
        eye, scores = self.walk.eye, self.truth.path(self.walk.eye).scores
        step = self.at[1] if self.at[0] == eye else 0
        self.at = eye, step
        self.shows(eye, ".onh-which")
        self.shows(f"SAS {self.truth.scores['SAS'][eye]:.2f} Diagnosis")
        self.shows(
            f"At step {step} it would be SAS {scores[step]:.2f}" if step else "Its reference"
        )
        assert self.lab.read("Step") == step


class FollowUp(Tab):
    title = "Follow-up"
    method, shown, visit = "permutation", None, 0

    @property
    def name(self):
        return self.walk.eye.rpartition("-")[0]

    def move_find(self):
        self.find()

    def move_next(self):
        before, is_last = self.name, self.lab.find(".onh-next").is_disabled()
        self.lab.press("Previous" if is_last else "Next")
        expect(self.lab.find(".onh-which b")).not_to_have_text(before)
        self.lab.settled()
        self.walk.eye = self.lab.find(".onh-which b").inner_text() + "-1a"

    def move_method(self):
        [self.method] = METHODS.keys() - {self.method}
        self.lab.choose(METHODS[self.method], METHODS[self.method])

    def move_visit(self):
        self.lab.drag("Visit", 0.02)
        self.lab.settled()
        self.visit = self.random.randrange(1, len(self.shown.series))
        for _ in range(self.visit):
            self.lab.press("Forward")

    def move_click_a_point(self):
        x, y = (self.random.uniform(-0.5, 0.5) for _ in range(2))
        self.lab.click_at("rate", x, y)
        self.lab.drawn("rate", f"Math.hypot(traces.point.x[0] - {x}, traces.point.y[0] - {y}) < .1")

    def check(self):
        change = self.truth.change(self.name, self.method)
        if change is not self.shown:  # another eye or method opens at the last visit
            self.shown, self.visit = change, len(change.series) - 1
        self.shows(self.name, ".onh-which")
        self.shows(change.summary)
        date = change.series.dates[self.visit]
        self.shows(f"Visit {self.visit + 1}, {date:%Y-%m-%d}", ".onh-visit")
        depths = change.at(*self.lab.drawn("rate", "[traces.point.x[0], traces.point.y[0]]"))
        drawn = self.lab.drawn("trend", "Array.from(traces.scans.y)")
        np.testing.assert_allclose(drawn, 1000 * (depths - depths.iloc[0]), atol=0.01)


TABS = [Fit, Model, Cohort, ROC, Review, Reference]
