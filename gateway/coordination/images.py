"""A small WebP copy of an attached image, to go beside the original."""

import io

# A file of a few kilobytes can claim a size that takes gigabytes to unpack.
MAX_PIXELS = 25_000_000
_MAX_SIDE = 2048
# Pillow knows many more, some of them by running other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"BM", b"II*\0", b"MM\0*")


def webp_copy(data: bytes) -> bytes | None:
    """None for what is not an image, is damaged or has too many pixels."""
    if not data.startswith(_SIGNATURES):
        return None
    from PIL import Image, ImageOps

    copy = io.BytesIO()
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                return None
            image.draft(None, (_MAX_SIDE, _MAX_SIDE))
            upright = ImageOps.exif_transpose(image).convert("RGBA" if image.has_transparency_data else "RGB")
        upright.thumbnail((_MAX_SIDE, _MAX_SIDE))
        upright.save(copy, "WEBP", quality=85, method=2)
    except Exception:  # Each of Pillow's decoders fails in its own way, and the original is sent regardless.
        return None
    return copy.getvalue()
