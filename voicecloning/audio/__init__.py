"""Sound in and out: decoding, the reference check, denoising, joining and encoding."""
