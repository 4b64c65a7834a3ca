import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from onh_toolkit.errors import ScanError
from onh_toolkit.io.readers.pictures import read_picture

GREY = np.add.outer(np.arange(12), 13 * np.arange(16)).astype(np.uint8)
DEEP = GREY.astype(np.uint16) * 259


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "jpeg2000"])
@pytest.mark.parametrize("page_by_page", [True, False])
def test_a_stack_is_read_whole_however_it_was_written(tmp_path, compression, page_by_page):
    stack, path = np.array([DEEP + page for page in range(9)]), tmp_path / "a.tif"
    for part in stack if page_by_page else [stack]:
        tifffile.imwrite(path, part, append=True, compression=compression)
    assert_array_equal(read_picture(path), stack)


def test_a_thumbnail_is_no_page_but_a_second_picture_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY[::2, ::2], subfiletype=1)
    tifffile.imwrite(path, GREY, append=True)
    assert_array_equal(read_picture(path), GREY)
    tifffile.imwrite(path, GREY[1:], append=True)
    with pytest.raises(ScanError, match="pages differ in shape"):
        read_picture(path)


def test_a_stack_cut_between_pages_is_refused(tmp_path):
    for _ in range(9):
        tifffile.imwrite(path := tmp_path / "a.tif", GREY, append=True)
    with tifffile.TiffFile(path) as file:
        end = file.pages[7].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ScanError, match="truncated"):
        read_picture(path)


def test_a_jpeg_tiff_is_read(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.tif", compression="jpeg", quality=95)
    assert_allclose(read_picture(path), GREY, atol=3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_format_is_turned_as_pillow_shows_it(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(GREY).save(png := tmp_path / "a.png", exif=exif)
    with Image.open(png) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert_array_equal(read_picture(png), expected)
    for compression in (None, "lzw"):
        tags = [(274, "H", 1, orientation)]
        tifffile.imwrite(path := tmp_path / "a.tif", GREY, compression=compression, extratags=tags)
        assert_array_equal(read_picture(path), expected)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.bmp"])
def test_a_palette_is_looked_up(tmp_path, name):
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(path := tmp_path / name)
    assert_array_equal(read_picture(path), GREY)
    image.putpalette([value for level in range(256) for value in (level, 0, 255 - level)])
    image.save(path)
    with pytest.raises(ScanError, match="colour picture"):
        read_picture(path)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_sixteen_bits_are_kept_in_every_channel(tmp_path, channels):
    pixels, expected = np.dstack([DEEP] * channels), DEEP.astype(float)
    if channels != 3:
        pixels[..., -1] = 65535
        pixels[0, 1, -1], expected[0, 1] = 0, np.nan
    (png := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    photometric = "minisblack" if channels == 2 else "rgb"
    tifffile.imwrite(tiff := tmp_path / "a.tif", pixels, photometric=photometric, planarconfig=1)
    assert_array_equal(read_picture(png), expected)
    assert_array_equal(read_picture(tiff), expected)


def test_a_transparent_grey_level_is_missing(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.png", transparency=0)
    assert np.argwhere(np.isnan(read_picture(path))).tolist() == [[0, 0]]
