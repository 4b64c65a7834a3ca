"""How true the abnormality map is on real eyes: python benchmarks/maps.py NYU_OCT_FOLDER [SHEET]

Every eye is mapped by a model that never saw its person. SHEET names a page of 30 maps to write.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import ndimage

import onh_toolkit as onh
from onh_toolkit.errors import ScanError
from onh_toolkit.eye.images import resample
from onh_toolkit.plots import eye as pictures
from onh_toolkit.plots.sas import map_view

# Width in degrees, and inner and outer radius in mm.
LOSSES = {
    "a wedge of 44°": (44, 0.5, 1.3),
    "a narrow wedge of 25°": (25, 0.4, 1.5),
    "half of the rim": (180, 0.45, 1.0),
    "half of the rim and its surround": (180, 0.5, 1.4),
}
DEPTH_MM, DARKER = 0.2, 0.4


def size(image):
    return np.sqrt(np.mean(image**2))


def planted(scan, centre, angle, width, inner, outer):
    """1 in a sector of a ring, with edges as sharp as the scan's pixels allow."""
    at = (scan.x + 1j * scan.y[:, None] - centre) * np.exp(-1j * angle)
    inside = (abs(np.angle(at, deg=True)) < width / 2) & (inner < abs(at)) & (abs(at) < outer)
    return ndimage.gaussian_filter(inside.astype(float), 0.5)


def response(model, scan, path, shape, channel="depth"):
    """The correlation of a planted loss with the change of the map, and the share recovered."""
    if channel == "depth":
        loss = DEPTH_MM * shape
        harmed = replace(scan, depth=scan.depth + loss)
    else:
        loss = -DARKER * shape * scan.images[channel]
        harmed = replace(scan, images={**scan.images, channel: scan.images[channel] + loss})
        loss = loss / np.mean(list(path.eye.gains.values()))
    try:
        after = model.healthy_reference(harmed)
    except ScanError:
        return 0, 0
    found = (after.map(channel) - path.map(channel)).ravel()
    loss = resample(scan, loss, path.x[0], path.y[:, 0], 0)[0].ravel()
    return np.corrcoef(found, loss)[0, 1], found @ loss / (loss @ loss)


def measure(validation, cohort, ids, plant_every=5):
    """A row an eye, and each eye's default path."""
    rng, rows, paths = np.random.default_rng(0), {}, {}
    for count, id in enumerate(ids):
        model, scan = validation.model_for(id), cohort.scan(id)
        path = paths[id] = model.healthy_reference(scan)
        descent = model.healthy_reference(scan, "gradient")
        row = rows[id] = {
            "label": cohort.table.at[id, "label"],
            "score": path.scores[0],
            "reference": path.scores[-1],
            "falls": len(path.scores) > 1 and (np.diff(path.scores) < 0).all(),
            "size": size(path.abnormality),
            "descent": descent.scores[-1],
            "descent size": size(descent.abnormality),
            "map": path.marks().max(),
            "reflectance map": path.marks("reflectance").max(),
            **{by: path.profile(by)["mark"].max() for by in ("sector", "hour")},
        }
        centre = path.x.mean() + 1j * path.y.mean()
        for name, extent in LOSSES.items() if count % plant_every == 0 else ():
            shape = planted(scan, centre, rng.uniform(0, 2 * np.pi), *extent)
            row[f"{name}: r"], row[f"{name}: share"] = response(model, scan, path, shape)
        if count % plant_every == 0:
            shape = planted(scan, centre, rng.uniform(0, 2 * np.pi), 44, 0.8, 1.8)
            row["dark: r"], row["dark: share"] = response(model, scan, path, shape, "reflectance")
    return pd.DataFrame.from_dict(rows, orient="index"), paths


def between_people(paths, table):
    """The median correlation between the maps of different people with glaucoma."""
    ids = [id for id in paths if table.at[id, "label"] == 1]
    people = table.loc[ids, "patient"].to_numpy()
    correlations = np.corrcoef([paths[id].abnormality.ravel() for id in ids])
    return np.median(correlations[people[:, None] != people])


def write_sheet(paths, table, file):
    views = []
    for id in np.random.default_rng(0).choice(list(paths), 30, replace=False):
        path = paths[id]
        title = f"{['normal', 'glaucoma'][table.at[id, 'label']]}, SAS {path.scores[0]:.2f}"
        depth = pictures.image(path.eye.images["depth"], path.eye.x, path.eye.y, limits=(-0.3, 0.9))
        difference = map_view(path, path.side).traces
        difference[1]["showscale"] = False
        views += [pictures.View(title, path.side, each) for each in ([depth], difference)]
    pictures.eye_figure(views, columns=10, side=150).write_html(file)


if __name__ == "__main__":
    cohort = onh.load_cohort("nyu-oct", root=sys.argv[1])
    validation = onh.cross_validate(onh.SASClassifier(), cohort, folds=5)
    eyes, paths = measure(validation, cohort, validation.scores["score"].dropna().index)
    groups, high = eyes.groupby("label"), eyes[eyes["score"] > 0.5]
    print(f"{len(eyes)} eyes; the score falls at each step in {eyes['falls'].mean():.1%}")
    print(f"correlation between people's maps: {between_people(paths, cohort.table):.2f}")
    for column in ("size", "descent size"):
        healthy, ill = groups[column].median()
        print(f"median {column}: {healthy:.3f} and {ill:.3f} mm, a ratio of {healthy / ill:.2f}")
    print(f"of {len(high)} over 0.5, end under it:", *(high[["reference", "descent"]] < 0.5).mean())
    print("medians by diagnosis:", groups.median().filter(like=":").T.round(2), sep="\n")
    for level, chance in enumerate(["5%", "1%"]):
        marked = eyes[["map", "sector", "hour", "reflectance map"]] > level
        print(f"any {chance} mark:", marked.groupby(eyes["label"]).mean().round(3), sep="\n")
    if len(sys.argv) > 2:
        write_sheet(paths, cohort.table, sys.argv[2])
