import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from common.evaluation import agreement
from common.tasks.breast.scorer import DensityScorer
from common.tasks.cardiac.measuring.agreement import bland_altman
from common.tasks.cardiac.scorer import _function_sections
from common.tasks.segmentation.overlap import dice, hd95_mm
from common.tasks.segmentation.sheets import as_bytes, as_shown, sheet

from ..helpers import confusion


def slab(start, stop):
    mask = torch.zeros(12, 20, 20, dtype=torch.bool)
    mask[start:stop, 4:16, 4:16] = True
    return mask


def test_dice_and_hd95_in_millimetres():
    assert dice(slab(2, 6), slab(2, 8)) == pytest.approx(0.8)
    assert hd95_mm(slab(2, 6), slab(2, 8), (10.0, 1.5, 1.5)) == pytest.approx(20)


def test_a_missed_structure_scores_worse_than_any_mask():
    assert dice(slab(0, 0), slab(0, 1)) == 0
    assert hd95_mm(slab(0, 0), slab(0, 1), (10, 1, 1)) > hd95_mm(slab(11, 12), slab(0, 1), (10, 1, 1))


@pytest.mark.parametrize("seed", range(10))
def test_kappa_and_confusion_against_scikit_learn(seed):
    random = np.random.default_rng(seed)
    true = random.choice([0, 1, 3] if seed % 2 else [0, 1, 2, 3], 40)
    predicted = np.where(random.random(40) < 0.6, true, random.integers(4, size=40))
    counts = confusion(true, predicted)
    np.testing.assert_array_equal(counts, confusion_matrix(true, predicted, labels=range(4)))
    expected = cohen_kappa_score(true, predicted, weights="linear", labels=range(4))
    assert agreement.linear_kappa(counts) == pytest.approx(expected)


def test_the_interval_matches_scipys_and_repeated_studies_do_not_narrow_it():
    random = np.random.default_rng(0)
    true = random.integers(4, size=60)
    predicted = (true + random.integers(-1, 2, 60)).clip(0, 3)
    interval = agreement.kappa_interval(agreement.confusion_by_patient(true, predicted, range(60), 4))
    expected = stats.bootstrap(
        (true, predicted),
        lambda *pair: agreement.linear_kappa(confusion(*pair)),
        paired=True,
        vectorized=False,
        method="percentile",
        n_resamples=2000,
        rng=1,
    )
    assert interval == pytest.approx(tuple(expected.confidence_interval), abs=0.02)
    assert agreement.kappa_interval(
        agreement.confusion_by_patient(np.tile(true, 4), np.tile(predicted, 4), [*range(60)] * 4, 4)
    ) == pytest.approx(interval)


def summary(recorded, predicted):
    scorer = DensityScorer()
    for number, (true, called) in enumerate(zip(recorded, predicted, strict=True)):
        probabilities = {f"p_{letter.lower()}": 0.7 if letter == called else 0.1 for letter in "ABCD"}
        scorer.rows.append({"patient": str(number), "recorded": true, "qc": "", **probabilities})
    return scorer.summary()


def test_hand_worked_density_scores():
    found = summary("ABBCCD", "ABCCCC")
    assert found["bias_grades"] == 0
    assert (found["dense_sensitivity"], found["dense_specificity"]) == pytest.approx((1, 2 / 3))
    assert found["calibration_error"] == pytest.approx(0.7 - 4 / 6)
    assert found["brier"] == pytest.approx((4 * 0.12 + 2 * 1.32) / 6)


@pytest.mark.parametrize("predicted", ["BBB", "BCB"])
def test_kappa_on_one_class_is_undefined(predicted):
    found = summary("BBB", predicted)
    assert found["kappa"] is found["kappa_interval"] is found["dense_sensitivity"] is None


def test_wilcoxon_is_paired():
    better, worse = [10.0 * n for n in range(6)], [11.0 * n + 1 for n in range(6)]
    assert agreement.wilcoxon_p(better, worse) == pytest.approx(2 / 2**6)
    assert agreement.wilcoxon_p(better, better) == 1


def test_bland_altman_counts_a_miss_against_the_model():
    found = bland_altman([(52, 50), (None, 10), (62, 60)])
    assert (found["missed"], found["bias"], found["mean_absolute_error"]) == pytest.approx((1, -2, 14 / 3))
    assert found["limits_of_agreement"] == pytest.approx([-2 - 1.96 * 48**0.5, -2 + 1.96 * 48**0.5])


@pytest.mark.parametrize(("studies", "pictures"), [(2, 0), (3, 1)])
def test_agreement_is_plotted_from_three_studies_on(studies, pictures):
    volumes = [
        (phase, 150 - 90 * (phase == "ES") + number, number) for number in range(studies) for phase in ("ED", "ES")
    ]
    table = [
        {"patient": str(n), "study": "", "phase": phase, "lv_ml": ml + n, "label_lv_ml": ml, "withheld": False}
        for phase, ml, n in volumes
    ]
    (section,) = _function_sections(table)
    assert len(section.pictures) == pictures and section.table[1][1] == studies


def test_a_sheet_outlines_a_cavity_and_its_wall_each_in_its_colour():
    mask, shape = 2 * slab(0, 12)[:1].byte(), (1, 20, 20)
    mask[:, 7:13, 7:13] = 1
    picture = sheet(as_bytes(torch.zeros(1, *shape), shape), as_shown(mask, shape), [""], 1, "")
    line = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.uri.partition(",")[2]))))[10]
    assert ["rgb"[pixel.argmax()] if pixel.max() > 150 else " " for pixel in line[3:10]] == list(" g gr  ")
