"""Turns an image file into a tool's output, at a size that every provider accepts."""

import base64
import io

from harness.messages import Image
from harness.tools.tool import ToolError, ToolOutput

LONGEST_SIDE = 1568
MOST_PIXELS = 1_200_000
LARGEST_PNG_BYTES = 300_000


def is_image(content: bytes) -> bool:
    webp = content.startswith(b"RIFF") and content[8:12] == b"WEBP"
    return webp or content.startswith((b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"))


def image_output(content: bytes) -> ToolOutput:
    import PIL.Image
    import PIL.ImageOps

    try:
        opened = PIL.Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP"))
        upright = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise ToolError(f"The image is damaged or too large: {error}") from None
    width, height = upright.size
    scale = min(1, LONGEST_SIDE / max(width, height), (MOST_PIXELS / width / height) ** 0.5)
    upright.thumbnail((max(1, int(width * scale)), max(1, int(height * scale))))
    picture = PIL.Image.new("RGB", upright.size, "white")
    picture.paste(upright, mask=upright)

    file = io.BytesIO()
    picture.save(file, "PNG")
    jpeg = file.tell() > LARGEST_PNG_BYTES
    if jpeg:
        file = io.BytesIO()
        picture.save(file, "JPEG", quality=80)
    encoded = base64.b64encode(file.getvalue()).decode()
    scaled = f", shown at {picture.width}x{picture.height}" if scale < 1 else ""
    image = Image(media_type="image/jpeg" if jpeg else "image/png", base64=encoded)
    return ToolOutput(f"An image of {width}x{height} pixels{scaled}.", image=image)
