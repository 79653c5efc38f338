"""A typical ASTRA script, ported: it projects a hollow box, and reconstructs it by FDK and by SIRT.

The comments give the calls that each step replaces. Projector.from_astra(proj_geom, vol_geom) would take
ASTRA's own geometries instead, and then arrays in ASTRA's order.
"""

import numpy as np

import fdkrecon

# vol_geom = astra.create_vol_geom(48, 48, 48)
# proj_geom = astra.create_proj_geom("cone", 2, 2, 64, 80, np.radians(angles), 300, 300)
A = fdkrecon.Projector(
    geometry={
        "source_to_axis_mm": 300,
        "source_to_detector_mm": 600,
        "pixel_mm": 2,
        "angles_deg": np.linspace(0, 360, 90, endpoint=False),
    },
    detector=(80, 64),
    volume={"size": [48, 48, 48], "voxel_mm": 1},
)

box = np.zeros(A.volume_shape, np.float32)
box[8:40, 10:38, 6:42] = 1
box[16:30, 18:32, 12:28] = 0

# _, projections = astra.create_sino3d_gpu(box, proj_geom, vol_geom)
projections = A.forward(box)

# astra.algorithm.run(astra.algorithm.create(astra.astra_dict("FDK_CUDA") | data_ids))
fdk = A.fbp(projections)

# astra.algorithm.run(astra.algorithm.create(astra.astra_dict("SIRT3D_CUDA") | data_ids), 100)
row_sums = A.forward(np.ones_like(box)).clip(min=1e-3)
column_sums = A.adjoint(np.ones_like(projections)).clip(min=1e-3)
sirt = np.zeros_like(box)
for _ in range(100):
    sirt += A.adjoint((projections - A.forward(sirt)) / row_sums) / column_sums
    sirt = sirt.clip(min=0)

for name, volume in (("FDK", fdk), ("SIRT", sirt)):
    print(f"{name}: {np.linalg.norm(volume - box) / np.linalg.norm(box):.1%} RMS error")
