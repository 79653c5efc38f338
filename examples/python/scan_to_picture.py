"""Reconstructs a scanner's file, and saves the middle slice as a picture.

Usage: scan_to_picture.py bolt.xtekct bolt.png
"""

import sys

import numpy as np
from PIL import Image

import fdkrecon

volume, result = fdkrecon.reconstruct(sys.argv[1], return_result=True)
print(f"{volume.shape} voxels of {result['volume']['voxel_mm']} mm")

middle = volume[len(volume) // 2]
grey = np.clip(middle / np.percentile(middle, 99.9), 0, 1)
# y runs upwards, and a picture's rows run downwards.
Image.fromarray(np.round(255 * grey[::-1]).astype(np.uint8)).save(sys.argv[2])
