"""How a report was made, as a paragraph for a paper."""

import pandas as pd

import onh_toolkit
from onh_toolkit.cohort.cohort import Cohort
from onh_toolkit.cohort.people import count_scans
from onh_toolkit.eye.channels import channel
from onh_toolkit.eye.measures import describe
from onh_toolkit.report.comparators import BASELINE, Comparators
from onh_toolkit.report.text import listed

REFERENCES = {
    "Swindale et al. 2000": "Swindale NV, Stjepanovic G, Chin A, Mikelberg FS. Automated analysis "
    "of normal and glaucomatous optic nerve head topography images. Invest Ophthalmol Vis Sci "
    "2000;41:1730–1742.",
    "Zhu et al. 2014": "Zhu H, Poostchi A, Vernon SA, Crabb DP. Detecting abnormality in optic "
    "nerve head images using a feature extraction analysis. Biomed Opt Express 2014;5:2215–2230. "
    "doi:10.1364/BOE.5.002215",
    "Wollstein et al. 1998": "Wollstein G, Garway-Heath DF, Hitchings RA. Identification of early "
    "glaucoma cases with the scanning laser ophthalmoscope. Ophthalmology 1998;105:1557–1563.",
}
DESCRIPTIONS = {
    "bayes": "a Bayes classifier on {inputs} (Swindale et al. 2000)",
    "sas": "the shape abnormality score (SAS; Zhu et al. 2014), a Gaussian process on kernel "
    "principal components of the {wavelet} wavelet coefficients of {inputs}",
    "gps": "a relevance vector machine on {inputs}, in the style of the Glaucoma Probability Score",
    "mra": "limits of rim area in normal eyes, in the style of the Moorfields Regression Analysis "
    "(Wollstein et al. 1998)",
    "stepwise": "a stepwise linear discriminant (F to enter {f_enter:g}, and to remove "
    "{f_remove:g})",
}
EXTRAS = {
    "by_person": "A person's score was that of their worse eye.",
    "added_value": "What each method adds to rim width and thickness was judged by logistic "
    "regressions with and without its score, cross-validated by patient.",
    "quality_adjusted": "Areas adjusted for scan quality set each score against a regression line "
    "through the normal eyes' scores.",
    "severity": "Glaucoma was staged by the visual field's mean deviation, at −6 and −12 dB.",
    "damage_by_pixel": "The groups' abnormality maps were compared by permuting the diagnoses "
    "among people, with the largest t of any pixel or sector as the statistic.",
}


def methods_text(compared: Comparators, tables: dict[str, pd.DataFrame], visits: str) -> str:
    """The paragraph and then each of its references, with a blank line between."""
    sentences = [_data(compared, visits), *_measuring(compared)]
    if "comparison" in tables:
        sentences += _judging(compared)
        sentences += [sentence for name, sentence in EXTRAS.items() if name in tables]
    sentences.append(f"All analyses used onh-toolkit {onh_toolkit.__version__}.")
    paragraph = " ".join(sentences)
    cited = [reference for key, reference in REFERENCES.items() if key in paragraph]
    credits = dict.fromkeys([compared.analysis.cohort.credit, compared.analysis.judged.credit])
    return "\n\n".join([paragraph, *cited, *(f"Data: {each}" for each in credits if each)])


def _data(compared: Comparators, visits: str) -> str:
    def counted(cohort: Cohort) -> str:
        table, kind = cohort.table, "synthetic cohort" if cohort.synthetic else "cohort"
        count = table["label"].value_counts().get
        return (
            f"the {kind} {cohort.name}, with {count_scans(table)} of "
            f"{table['patient'].nunique():,} people ({count(0, 0):,} normal scans, {count(1, 0):,} "
            f"of glaucoma and {count(-1, 0):,} undiagnosed)"
        )

    analysis = compared.analysis
    said = f"We analysed {counted(analysis.cohort)}"
    if analysis.test is not None:
        said += f", and tested on {counted(analysis.test)}"
    return f"{said}." if visits == "all" else f"{said}, using each eye's {visits} visit."


def _measuring(compared: Comparators) -> list[str]:
    analysis = compared.analysis
    if not analysis.judged.has_images:
        return [f"The table gave {len(analysis.shape)} measures of the optic nerve head."]
    model = "the surface model of Swindale et al. 2000"
    if analysis.surface_model.name != "swindale":
        model = f"the {analysis.surface_model.name} surface model, after Swindale et al. 2000"
    said = [
        f"Left eyes were mirrored, and each topography was fitted by least squares with {model}.",
        "Areas and volumes were measured within the disc's outline.",
    ]
    if corrected := len(analysis.judged.mends):
        said.append(f"The fit or outline was corrected by hand in {corrected:,} of the scans.")
    if "mrw" in analysis.comparators:
        said.append(
            "Minimum rim width was measured from Bruch's membrane opening, and thickness on a "
            "circle 3.5 mm in diameter."
        )
    return said


def _judging(compared: Comparators) -> list[str]:
    analysis, said = compared.analysis, []
    if compared.methods:
        described = "; ".join(_described(compared, title) for title in compared.methods)
        said.append(f"We trained these methods: {described}.")
        settings = {title: analysis.models[title].get_params() for title in compared.methods}
        if exact := [title for title, own in settings.items() if own.get("as_published")]:
            said.append(f"We ran {listed(exact)} exactly as published.")
        if analysis.test is not None:
            said.append("Each was trained once, and the two cohorts share no patient.")
        else:
            folds = analysis.validation(compared.leader).scores["fold"].nunique()
            scheme = f"{folds}-fold" if analysis.folds else "leave-one-person-out"
            said.append(
                f"Scores came from {scheme} cross-validation, stratified by diagnosis (seed "
                f"{analysis.seed}), in which all of a person's scans stayed together and all "
                "selection and tuning was repeated in each training fold."
            )
    if BASELINE in compared.scored:
        said.append("The best single measure was picked on the eyes judged, which favours it.")
    said.append(
        "We report the area under the ROC curve, the partial area up to a false-positive rate of "
        "0.15 (divided by 0.15) and the sensitivity at 85% specificity. Their 95% intervals are "
        f"Wilson intervals on the variance of {analysis.n_boot:,} bootstrap samples of people, "
        "stratified by diagnosis. Paired differences were tested two-sided on the same samples, "
        "and corrected by Holm's method."
    )
    return said


def _described(compared: Comparators, title: str) -> str:
    analysis, name = compared.analysis, compared.scored[title].name
    if name == title:  # the user's own
        return f"{title}, {' '.join(repr(analysis.models[title]).split())}"
    model = analysis.validation(title).classifiers[0]
    if model.reads_images:
        inputs = [channel(each).label.lower() for each in model.channels_]
        if len(inputs) > 3:
            inputs[2:] = [f"{len(inputs) - 2} further images of each scan"]
    else:
        inputs = [describe(each, analysis.eyes).label.lower() for each in model.features_]
    return DESCRIPTIONS[name].format(inputs=listed(inputs), **model.get_params())
