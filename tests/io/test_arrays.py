import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat

from onh_toolkit import measure_layers, read_scan
from onh_toolkit.errors import ExcludedScan, ScanError
from onh_toolkit.io.numbers import parse_matrix


def save_v73(path, arrays):
    """As MATLAB does: HDF5 behind a text header, with each array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            dataset = file.create_dataset(name, data=values.T, compression="gzip")
            dataset.attrs["MATLAB_class"] = np.bytes_("char" if name == "who" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, a: np.save(path, np.asfortranarray(a).astype(">f4")),
    "a.npz": lambda path, a: np.savez_compressed(path, a),
    "a.mat": lambda path, a: savemat(path, {"topography": a, "scale": 3, "who": "name"}),
    "struct.mat": lambda path, a: savemat(path, {"eye": {"layers": {"ilm": a}, "scale": 3}}),
    "v73.mat": lambda path, a: save_v73(path, {"eye/ilm": a, "who": np.ones((2, 5), "u2")}),
    "a.txt": lambda path, a: np.savetxt(path, a, header="two lines\nof 1 2 3 comment"),
    "a.csv": lambda path, a: np.savetxt(path, a, "%d", ","),
    "numbered.csv": lambda path, a: pd.DataFrame(a).to_csv(path),
    "headed.csv": lambda path, a: pd.DataFrame(a).add_prefix("V").to_csv(path, index=False),
    "european.csv": lambda path, a: pd.DataFrame(a).to_csv(path, sep=";", decimal=","),
    "unicode.tsv": lambda path, a: pd.DataFrame(a).to_csv(path, sep="\t", encoding="utf-16"),
    "a.png": lambda path, a: Image.fromarray(a.astype("u2")).save(path),
    "a.TIF": lambda path, a: tifffile.imwrite(path, a),
    "lzw.tiff": lambda path, a: Image.fromarray(a.astype("u2")).save(path, compression="tiff_lzw"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_millimetres(tmp_path, microns, scales, name):
    WRITERS[name](tmp_path / name, microns)
    scan = read_scan(tmp_path / name, "left", **scales)
    assert_allclose(scan.depth, microns[:, ::-1] / 1000)
    assert (scan.spacing, scan.eye, scan.id) == ((0.05, 0.05), "OS", name.split(".")[0])


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_named(tmp_path, microns, scales, name):
    WRITERS[name](path := tmp_path / name, microns)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 11])
    with pytest.raises(ScanError, match=f"(?s){name}: .*(truncated|damaged)"):
        read_scan(path, "OD", **scales)


def test_a_headerless_file_needs_its_shape(tmp_path, microns, scales):
    microns.astype(">u2").tofile(path := tmp_path / "a.raw")
    assert_allclose(
        read_scan(path, "OD", shape=(48, 64), dtype=">u2", **scales).depth, microns / 1000
    )
    with pytest.raises(ScanError, match="`shape` and `dtype`"):
        read_scan(path, "OD", **scales)
    with pytest.raises(ScanError, match="too long"):
        read_scan(path, "OD", shape=(48, 64), dtype="uint8", **scales)


def test_bytes_do_not_wrap_and_rows_can_be_flipped(tmp_path, microns):
    grey = (microns // 10).astype(np.uint8)
    Image.fromarray(grey[::-1]).convert("RGB").save(path := tmp_path / "a.png")
    scan = read_scan(path, "OD", pixel_mm=0.05, depth_mm=-0.01, flip="rows")
    assert_allclose(scan.depth, grey * -0.01)


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_pseudo_colour_picture_is_refused(tmp_path, microns, scales, mode):
    colours = np.dstack([microns // 10, 255 - microns // 10, 0 * microns]).astype(np.uint8)
    Image.fromarray(colours).convert(mode).save(path := tmp_path / "a.png")
    with pytest.raises(ScanError, match="colour picture holds no depths"):
        read_scan(path, "OD", **scales)


@pytest.mark.parametrize(
    ("filler", "missing"), [(0, 0), (-1, [0, -1]), (-999.9, "-999.9"), (3e38, ()), (np.nan, ())]
)
def test_filler_is_missing_once_declared_or_known(tmp_path, microns, scales, filler, missing):
    stored = np.pad(microns, 3, constant_values=filler).astype(np.float32)
    np.save(path := tmp_path / "a.npy", stored)
    scan = read_scan(path, "OD", missing=missing, **scales)
    assert_allclose(scan.depth, np.pad(microns, 3, constant_values=np.nan) / 1000)


def test_undeclared_filler_is_caught_but_a_flat_rim_is_not(tmp_path, microns, scales):
    np.save(path := tmp_path / "a.npy", np.pad(microns, 3))
    with pytest.raises(ScanError, match="give `missing: 0`"):
        read_scan(path, "OD", **scales)
    np.save(path, np.clip(microns - 1200, 0, 300))
    assert np.isfinite(read_scan(path, "OD", **scales).depth).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pixel_mm": None}, "give pixel_mm"),
        ({"depth_mm": None}, "give depth_mm"),
        ({"depth_mm": 0}, "above or below zero"),
        ({"pixel_mm": 50}, "in µm"),
        ({"eye": None}, "eye is blank"),
        ({"pixle_mm": 1}, "did you mean 'pixel_mm'"),
        ({"centre": "Macula"}, "scan of the macula"),
        ({"reflectance": "absent.png"}, "absent.png cannot be read"),
        ({"outline": "10 10; 40 10; 25 40"}, "leaves the image"),
        ({"outline_width_mm": 1.8}, "an ellipse needs"),
        ({"outline_angle": 30}, "an ellipse needs"),
        ({"outline": "1 0; 0 1; -1 0", "outline_x_mm": 0}, "remove `outline_x_mm`"),
        ({"layouts": [{"shape": "48 64", "axes": "rows", "depth_mm": 1}]}, "remove `depth_mm`"),
    ],
)
def test_nothing_is_guessed(tmp_path, microns, scales, settings, cause):
    np.save(path := tmp_path / "a.npy", microns)
    with pytest.raises(ScanError, match=cause):
        read_scan(path, **{"eye": "OD", **scales, **settings})


def test_arrays_in_a_bundle_are_picked_by_name(tmp_path, microns, scales):
    np.savez(path := tmp_path / "a.npz", reflectance=microns % 7, z=microns)
    assert_array_equal(read_scan(path, "OD", **scales).reflectance, microns % 7)
    np.savez(path, sd=microns % 7, z=microns)
    with pytest.raises(ScanError, match="name the right one with `array`"):
        read_scan(path, "OD", **scales)
    assert_allclose(read_scan(path, "OD", array="z", **scales).depth, microns / 1000)


def test_a_structs_field_is_picked_by_name(tmp_path, microns, scales):
    savemat(old := tmp_path / "old.mat", {"layers": {"top": microns, "bm": microns + 300}})
    save_v73(new := tmp_path / "new.mat", {"layers/top": microns, "layers/bm": microns + 300})
    for path in (old, new):
        with pytest.raises(ScanError, match=r"layers\.top.*name the right one"):
            read_scan(path, "OD", **scales)
        for name in ("top", "layers.top"):
            assert_allclose(read_scan(path, "OD", array=name, **scales).depth, microns / 1000)


LAYER_WRITERS = {
    "a.npz": lambda path, layers: np.savez(path, **layers),
    "a.mat": lambda path, layers: savemat(path, {name.upper(): layers[name] for name in layers}),
    "struct.mat": lambda path, layers: savemat(path, {"eye": layers, "mask": np.eye(9) > 0}),
    "v73.mat": lambda path, layers: save_v73(path, {f"eye/{n}": layers[n] for n in layers}),
}


@pytest.mark.parametrize("name", LAYER_WRITERS)
def test_layers_are_turned_and_scaled_like_their_surface(tmp_path, microns, name):
    layers = {"ilm": -microns, "rnfl": -microns - 100, "bm": -microns - 300, "reflectance": microns}
    layers["rnfl"][0, 1] = 0
    LAYER_WRITERS[name](path := tmp_path / name, {n: each[::-1].T for n, each in layers.items()})
    given = {"pixel_mm": 0.05, "depth_mm": -0.001, "axes": "columns rows", "flip": "rows"}
    scan = read_scan(path, "OS", missing=0, **given)
    assert_allclose(scan.depth, microns[:, ::-1] / 1000, atol=1e-6)
    assert_allclose(scan.reflectance, microns[:, ::-1])
    assert_allclose(scan.layers["bm"] - scan.depth, 0.3, atol=1e-6)
    assert np.nanmean(scan.layers["rnfl"] - scan.depth) == pytest.approx(0.1)
    assert np.argwhere(np.isnan(scan.layers["rnfl"])).tolist() == [[0, 62]]
    assert not read_scan(path, "OS", array="ilm", **given).layers


def test_layers_that_are_ambiguous_or_out_of_order_are_refused(tmp_path, microns, scales):
    eyes = {side: {"ilm": microns, "bm": microns + mm} for side, mm in [("od", 300), ("os", 200)]}
    savemat(path := tmp_path / "a.mat", eyes)
    with pytest.raises(ScanError, match="name the right one with `array`"):
        read_scan(path, "OD", **scales)
    scan = read_scan(path, "OS", array="os", **scales)
    assert_allclose(scan.layers["bm"] - scan.depth, 0.2, atol=1e-6)
    for rnfl, cause in [(0 * microns + 90, "is it a thickness"), (microns[1:], "has the shape")]:
        savemat(path, {"ilm": microns, "rnfl": rnfl})
        with pytest.raises(ScanError, match=f"rnfl .*{cause}"):
            read_scan(path, "OD", **scales)


def test_real_layers_give_the_rim_width_that_separate_code_does(study, real_data):
    scan = {"pixel_x_mm": 6 / 512, "pixel_y_mm": 6 / 128, "depth_mm": 1}
    cohort = study(f"file,eye\n{real_data}/devices/topcon-surfaces.npz,OD", scan)
    found = measure_layers(cohort).iloc[0]
    assert found["status"] == "ok" and found["mrw"] == pytest.approx(0.271, abs=0.005)
    assert found["bmo_area"] == pytest.approx(2.02, abs=0.05)


def test_layers_with_a_wrong_scale_or_no_opening_say_so(tmp_path):
    radius = np.hypot(*np.meshgrid(*[np.linspace(-3, 3, 128)] * 2))
    ilm = 0.6 + 0.6 / (1 + np.exp((radius - 0.5) / 0.08))
    np.savez(path := tmp_path / "a.npz", ilm=ilm, bm=np.where(radius > 0.85, 0.9, np.nan))
    np.savez(bridged := tmp_path / "b.npz", ilm=ilm, bm=np.full_like(ilm, 0.9))
    with pytest.raises(ScanError, match=r"0\.15 mm thick"):
        read_scan(path, "OD", pixel_mm=0.047, depth_mm=0.5)
    closed = read_scan(bridged, "OD", pixel_mm=0.047, depth_mm=1)
    assert "no opening was found" in measure_layers(closed)["reason"].item()


def test_a_reflectance_image_is_turned_like_its_depths(tmp_path, microns, scales):
    np.save(path := tmp_path / "a.npy", microns.T)
    scan = read_scan(path, "OD", axes="columns rows", flip="rows", reflectance=path, **scales)
    assert_array_equal(scan.reflectance, microns[::-1])


@pytest.mark.parametrize(("mphsd", "kept"), [(49, True), (0.049, True), (50, False), (0.05, False)])
def test_mphsd_of_50_microns_excludes(tmp_path, microns, scales, mphsd, kept):
    np.save(path := tmp_path / "a.npy", microns)
    assert read_scan(path, "OD", mphsd=mphsd, max_mphsd_um=50 if kept else "inf", **scales)
    if not kept:
        with pytest.raises(ExcludedScan, match="MPHSD is 50 µm"):
            read_scan(path, "OD", mphsd=mphsd, **scales)


def test_no_pickle_is_loaded(tmp_path, scales):
    np.save(path := tmp_path / "a.npy", np.array([{"depth": 1}]))
    with pytest.raises(ScanError, match="pickled"):
        read_scan(path, "OD", **scales)


@pytest.mark.parametrize("shape", [(100_000, 100_000), (4000, 4000, 4000)])
def test_a_huge_array_is_refused_from_its_header(tmp_path, scales, shape):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "depth.npy")
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ScanError, match="past the limit"):
            read_scan(tmp_path / name, "OD", **scales)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.mat", "struct.mat", "v73.mat", "a.txt"])
def test_an_image_past_the_limit_is_refused(tmp_path, scales, name):
    WRITERS.get(name, tifffile.imwrite)(tmp_path / name, np.ones((8, 5000)))
    with pytest.raises(ScanError, match="past the limit"):
        read_scan(tmp_path / name, "OD", **scales)


@given(
    st.integers(0, 99),
    st.sampled_from([(",", "."), (", ", "."), (";", ","), ("\t", ","), (" ", ","), ("   ", ".")]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "Höhen in µm, 2024\n\n"]),
    st.booleans(),
)
def test_a_matrix_reads_back_however_it_is_written(seed, style, newline, title, trailing):
    (delimiter, mark), rng = style, np.random.default_rng(seed)
    values = rng.normal(0, 3, (9, 11)).round(3)
    values[rng.integers(9), rng.integers(11)] = np.nan
    lines = (delimiter.join(f"{v:.3f}".replace(".", mark) for v in row) for row in values)
    text = title + newline.join(line + delimiter * trailing for line in lines)
    assert_array_equal(parse_matrix(text), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n4 x 6\n7 8 9", "line 2: 'x' is not"),
        ("994\t998\n996\t1.062", "line 2: '1.062' may be a decimal or thousands"),
        ("1,2\n#DIV/0!,4", "line 2: '#DIV/0!' is not"),
        ('"1,234","1,240"\n"1,236",998', '"1,234" holds a comma: drop thousands separators'),
        ("x,y\nabout 1,2\n3,4\n5,6", "line 2: 'about 1' is not"),
        ("1,2\n,\n3,4", "line 2 is blank"),
    ],
)
def test_an_ambiguous_matrix_names_its_line(text, message):
    with pytest.raises(ScanError, match=message):
        parse_matrix(text)


def test_a_blank_border_is_missing_but_padding_is_nothing():
    assert parse_matrix(",,,\n,1,2,\n,,,").shape == (3, 4)
    assert parse_matrix("1,2,nan,,\n3,4,nan,,\n,,,,").shape == (2, 3)
