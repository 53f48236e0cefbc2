"""In any order of measuring, reviewing and moving files, people's work stays and all tables agree."""

import shutil
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import napari_alssm as alssm
from napari_alssm.study.record.file import read_record

NAMES = st.sampled_from(["a.png", "b.png", "sub/a.png"])
PICTURES = st.integers(0, 2)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("kind", ["output", "beside"])
def test_nothing_that_a_person_did_is_lost_and_all_tables_agree(
    kind, model, correct, labelled_phantoms, tmp_path
):
    pictures = sorted(labelled_phantoms.glob("images/*.png"))
    automatic = [model.fit(alssm.read_radiograph(path)) for path in pictures[:3]]

    class Folder(RuleBasedStateMachine):
        """What should hold is kept by picture, not by file: a stack of (values, accepted, rejected)."""

        def __init__(self):
            super().__init__()
            self.root = Path(tempfile.mkdtemp(dir=tmp_path))
            self.images, self.out = self.root / "in", self.root / ("out" if kind == "output" else "in")
            (self.images / "sub").mkdir(parents=True)
            self.shown, self.is_measured, self.reasons = {}, False, []
            self.work = [[(each.measurements.value.to_numpy(), False, False)] for each in automatic]

        def run(self, seed=0):
            if kind == "output":
                alssm.measure_cohort(model, self.images, self.out, alssm.MeasureSettings(seed=seed))
            else:
                alssm.open_study(self.images).fit_remaining(model)

        def review(self, number):
            """The study, one of its cases, that picture's stack, and its knee's name."""
            self.measure(0) if not self.is_measured else None
            study = alssm.open_study(self.out)
            case = study.cases[number % len(study.cases)]
            picture = self.shown[case.name]
            return study, case, self.work[picture], automatic[picture].instances[0].name

        @initialize()
        def begin(self):
            self.replace("a.png", 0)
            self.replace("b.png", 1)

        @rule(seed=st.integers(0, 1))
        def measure(self, seed):
            self.run(seed)
            self.is_measured = True

        @rule(writes=st.integers(0, 8), seed=st.integers(0, 1))
        def kill(self, writes, seed):
            """Stops the run just before one of its files would be put in place."""
            calls, put = count(), Path.replace

            def replace(path, target):
                if next(calls) >= writes:
                    raise Killed
                return put(path, target)

            with mock.patch.object(Path, "replace", replace), suppress(Killed):
                self.run(seed)
            self.is_measured = False

        @rule(number=PICTURES, depth=st.integers(2, 4))
        def correct(self, number, depth):
            study, case, stack, _ = self.review(number)
            steps = len(study.read(case).actions)
            values = correct(study, case, depth + steps / 10).measurements.value.to_numpy()
            stack.append((values, False, stack[-1][2]))
            study.update_tables()

        @rule(number=PICTURES)
        def accept(self, number):
            study, case, stack, _ = self.review(number)
            study.accept(case)
            stack.append((stack[-1][0], True, stack[-1][2]))
            study.update_tables()

        @rule(number=PICTURES)
        def reject(self, number):
            study, case, stack, knee = self.review(number)
            self.reasons.append(f"reason {len(self.reasons)}")
            study.reject(case, knee, "tibiofemoral", self.reasons[-1])
            stack.append((*stack[-1][:2], True))
            study.update_tables()

        @rule(number=PICTURES)
        def undo(self, number):
            study, case, stack, _ = self.review(number)
            if len(stack) > 1:
                study.undo(case)
                stack.pop()
                study.update_tables()

        @rule(one=NAMES, other=NAMES)
        def rename(self, one, other):
            """Two images that both exist swap their names."""
            for source, target in ((one, "spare"), (other, one), ("spare", other)):
                if source in self.shown:
                    (self.images / source).rename(self.images / target)
                    self.shown[target] = self.shown.pop(source)
            self.is_measured = False

        @rule(name=NAMES, picture=PICTURES)
        def replace(self, name, picture):
            if picture not in self.shown.values():
                shutil.copyfile(pictures[picture], self.images / name)
                self.shown[name], self.is_measured = picture, False

        @invariant()
        def every_action_is_in_some_file(self):
            records = map(read_record, self.root.rglob("*.outlines.json"))
            assert set(self.reasons) <= {action.text for record in records for action in record.actions}

        @invariant()
        def tables_hold_the_work_and_agree(self):
            if not self.is_measured:
                return
            study = alssm.open_study(self.out)
            table = study.tabulate()
            assert set(table.image) == set(self.shown)
            for case in study.cases:
                values, accepted, rejected = self.work[self.shown[case.name]][-1]
                rows = table[table.image == case.name]
                np.testing.assert_allclose(rows.value, values * (np.nan if rejected else 1), rtol=1e-6)
                np.testing.assert_array_equal(
                    alssm.read_result(study.locate(case)).measurements.value, rows.value
                )
                assert set(rows.accepted) == {accepted}
                listed = alssm.read_outlines(study.locate(case))
                assert any(
                    each.extra.get("accepted") and not each.extra.get("rejected") for each in listed
                ) == (accepted and not rejected)
            if kind == "output":
                written, joints = (
                    pd.read_csv(self.out / f"{name}.csv", float_precision="round_trip")
                    for name in ("measurements", "joints")
                )
                pd.testing.assert_frame_equal(
                    written, table.replace("", np.nan), check_dtype=False, check_exact=True
                )
                np.testing.assert_array_equal(joints.area, table.value[table.measure == "area"])
                assert not list(self.out.glob("*.kept-*"))

        def teardown(self):
            if self.shown:
                self.measure(0)
                self.tables_hold_the_work_and_agree()

    run_state_machine_as_test(Folder, settings=settings(max_examples=12, stateful_step_count=14))
