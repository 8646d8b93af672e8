"""Decoding, resizing and normalising, with Pillow as the oracle."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import strop
from toy_models import identity

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
ORIENTATION = 0x0112


def photo(height=45, width=61, channels=3):
    pixels = np.random.RandomState(height + width).randint(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


@pytest.fixture
def engine(tmp_path):
    """An engine whose input has this shape and type, with these options as its recipe."""

    def load(shape=(1, "height", "width", 3), dtype=np.uint8, **recipe):
        return strop.load(identity(tmp_path / "m.onnx", list(shape), dtype), recipe=recipe, cache=False)

    return load


def assert_same(got, image):
    np.testing.assert_array_equal(got[0], np.asarray(image), strict=True)


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("plain.jpg", "RGB", {}),
        ("full_colour.jpg", "RGB", {"subsampling": 0}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("grey.jpg", "L", {}),
        ("inks.jpg", "CMYK", {}),
        ("plain.png", "RGB", {}),
        ("alpha.png", "RGBA", {}),
        ("grey_alpha.png", "LA", {}),
        ("palette.png", "P", {"transparency": 3}),
        ("sixteen_colours.png", "P", {"bits": 4}),
        ("one_bit.png", "1", {}),
        ("colour.ppm", "RGB", {}),
        ("grey.pgm", "L", {}),
        ("png_by_another_name.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_files_decode_to_pillows_pixels(tmp_path, engine, name, mode, options):
    four = photo(channels=4)
    image = Image.frombytes(mode, four.size, four.tobytes()) if mode == "CMYK" else four.convert(mode)
    image.save(tmp_path / name, **options)
    assert_same(engine().preprocess(tmp_path / name), Image.open(tmp_path / name).convert("RGB"))


def write_png(path, header, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", *header)), (b"IDAT", data), (b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks))
    return path


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2), (4, 6)])
def test_a_deep_interlaced_png_keeps_its_high_bytes(tmp_path, engine, channels, colour_type):
    samples = np.random.RandomState(0).randint(0, 65536, (9, 11, channels)).astype(">u2")
    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = [row for top, down, left, across in adam7 for row in samples[top::down, left::across]]
    path = write_png(tmp_path / "deep.png", (11, 9, 16, colour_type, 0, 0, 1), rows)
    assert_same(
        engine().preprocess(path), np.broadcast_to(samples[..., :3] >> 8, (9, 11, 3)).astype(np.uint8)
    )


@pytest.mark.parametrize(
    ("content", "levels"),
    [
        (b"P3 # a comment\r\n1 1\r\n15\r\n0 5 15\r\n", [0, 85, 255]),
        (b"P6\n1 1\n65535\n\x00\x00\x80\x80\xff\xff", [0, 128, 255]),
        (b"P6 1 1 255\n\n #", [10, 32, 35]),
        (b"P2 1 1 255 7", [7, 7, 7]),
    ],
)
def test_ppm_in_text_and_at_other_depths(tmp_path, engine, content, levels):
    (tmp_path / "p.ppm").write_bytes(content)
    assert engine().preprocess(tmp_path / "p.ppm").ravel().tolist() == levels


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (24, 24), (37, 150), (200, 17)], ids=str)
def test_resizing_gives_pillows_bytes(engine, name, size):
    resizer = engine(size=size, filter=name)
    for source in [photo(1, 1), photo(3, 500), photo(130, 75), photo(333, 250).convert("L"), photo(*size)]:
        expected = source.resize(size[::-1], Image.Resampling[name.upper()]).convert("RGB")
        assert_same(resizer.preprocess(np.asarray(source)), expected)


@pytest.mark.parametrize("code", range(10))
@pytest.mark.parametrize("name", ["p.jpg", "p.png"])
def test_exif_turns_a_picture_upright_before_it_is_cropped(tmp_path, engine, code, name):
    exif = Image.Exif()
    exif[ORIENTATION] = code
    photo(90, 131).save(tmp_path / name, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
    # 32 / 0.8 is 40, 131 * 40 // 90 is 58, and the margins are 4 and 13.
    size, corner = ((58, 40), (13, 4)) if upright.width > upright.height else ((40, 58), (4, 13))
    expected = upright.resize(size, Image.Resampling.BICUBIC).crop((*corner, corner[0] + 32, corner[1] + 32))
    assert_same(engine(size=32, crop=0.8, filter="bicubic").preprocess(tmp_path / name), expected)


@pytest.mark.parametrize("code", [1, 3, 6])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 1}, {"progressive": True}], ids=str)
def test_decoding_only_the_middle_of_a_jpeg_changes_nothing(tmp_path, engine, code, mode, options):
    exif = Image.Exif()
    exif[ORIENTATION] = code
    photo(411, 605).convert(mode).save(tmp_path / "p.jpg", exif=exif, **options)
    whole = ImageOps.exif_transpose(Image.open(tmp_path / "p.jpg"))
    for size in [9, 100]:
        cropper = engine(size=size, crop=0.3, filter="lanczos")
        np.testing.assert_array_equal(cropper.preprocess(tmp_path / "p.jpg"), cropper.preprocess(whole))


def test_the_imagenet_recipe_is_torchvisions(engine):
    source = photo(300, 401)
    kept = source.resize((342, 256), Image.Resampling.BILINEAR).crop((59, 16, 283, 240))
    expected = ((np.asarray(kept, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)[None]
    got = engine((1, 3, 224, 224), np.float32, recipe="imagenet").preprocess(source)
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "recipe", "expected"),
    [
        (np.float32, {"recipe": "raw"}, [0, 51, 255]),
        (np.float16, {"recipe": "unit"}, [0, 0.2, 1]),
        (np.float64, {"recipe": "inception"}, [-1, -0.6, 1]),
        (np.float32, {"recipe": "caffe"}, [255 - 103.939, 51 - 116.779, -123.68]),
        (np.float32, {"recipe": "caffe", "channels": "rgb", "mean": 1}, [-1, 50, 254]),
        (np.float32, {"scale": "1/51", "mean": np.array([1, 2, 3]), "std": (1, 2, 4)}, [-1, -0.5, 0.5]),
        (np.int8, {}, [-128, -77, 127]),
        (np.int32, {"mean": 100}, [-100, -49, 155]),
    ],
)
def test_levels_become_the_recipes_values(engine, dtype, recipe, expected):
    got = engine((1, 2, 2, 3), dtype, **recipe).preprocess(np.uint8([[[0, 51, 255]]]))
    assert got.dtype == dtype
    np.testing.assert_allclose(got[0, 1, 1], expected, rtol=1e-3 if dtype == np.float16 else 1e-6)


@pytest.mark.parametrize(
    ("shape", "mode", "arrange"),
    [
        (("batch", 3, 5, 7), "RGB", lambda x: x.transpose(2, 0, 1)[None]),
        ((2, 5, 7, 3), "RGB", lambda x: np.stack([x, x])),
        ((3, 5, 7), "RGB", lambda x: x.transpose(2, 0, 1)),
        ((5, 7, 3), "RGB", lambda x: x),
        ((1, 1, 5, 7), "L", lambda x: x[None, None]),
        ((1, 5, 7, 1), "L", lambda x: x[None, ..., None]),
        (("batch", 5, 7), "L", lambda x: x[None]),
        ((5, 7), "L", lambda x: x),
    ],
)
def test_the_layout_comes_from_the_model(engine, shape, mode, arrange):
    expected = arrange(np.asarray(photo().convert(mode).resize((7, 5), Image.Resampling.BILINEAR)))
    np.testing.assert_array_equal(engine(shape).preprocess(photo()), expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "recipe", "message"),
    [
        (
            (1, 3, 8, 8),
            np.float32,
            {},
            r"(?s)does not say what values.*imagenet.*inception.*caffe.*unit.*raw",
        ),
        ((1, 3, 8, 8), np.float32, {"crop": 0.9}, "does not say what values"),
        ((1, 3, 8, 8), np.float32, {"recipe": "vgg"}, "no recipe 'vgg'"),
        ((1, 3, 8, 8), np.float32, {"means": 0}, "no option 'means'"),
        ((1, 3, 8, 8), np.float32, {"mean": (1, 2)}, "one number, or three"),
        ((1, 3, 8, 8), np.float32, {"std": 0}, "std cannot be 0"),
        ((1, 3, 8, 8), np.float32, {"scale": "1/0"}, "scale takes"),
        ((1, 3, 8, 8), np.uint8, {"crop": 224}, "crop takes a share"),
        ((1, 3, 8, 8), np.uint8, {"size": 9}, "cannot have the size 9x9"),
        ((1, 3, 8, 8), np.uint8, {"recipe": "unit"}, "only 2 of the 256 levels"),
        ((1, 1, 8, 8), np.float32, {"recipe": "imagenet"}, "is grey"),
        ((1, 8, 8, 8), np.float32, {"recipe": "raw"}, "no input takes one"),
    ],
)
def test_a_recipe_is_never_guessed_or_bent(engine, shape, dtype, recipe, message):
    with pytest.raises(strop.Error, match=message):
        engine(shape, dtype, **recipe).preprocess(photo())


def test_a_pillow_image_of_any_mode_is_taken_and_other_arrays_are_not(engine):
    assert_same(engine().preprocess(photo().convert("P")), photo().convert("P").convert("RGB"))
    for pixels in [np.zeros((4, 4, 3)), np.zeros((3, 4, 5), np.uint8), np.zeros((0, 4), np.uint8), [{}]]:
        with pytest.raises(strop.Error, match="a picture is"):
            engine().preprocess(pixels)


@pytest.mark.parametrize("name", ["p.jpg", "p.png", "p.ppm"])
def test_a_cut_file_is_an_error_and_a_damaged_one_no_crash(tmp_path, engine, name):
    reader, path, random = engine(size=8), tmp_path / name, np.random.RandomState(0)
    photo().save(path)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 20, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(strop.Error, match=name):
            reader.preprocess(path)
    for place in random.randint(0, 700, 100):
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            assert reader.preprocess(path).shape == (1, 8, 8, 3)
        except strop.Error as error:
            assert name in str(error)


def test_a_header_cannot_ask_for_all_memory(tmp_path, engine):
    with pytest.raises(strop.Error, match="the most is"):
        engine().preprocess(write_png(tmp_path / "vast.png", (900_000, 900_000, 8, 2, 0, 0, 0), []))
