"""Convolution without the GIL: as products of patches, or through the depthwise loop."""
