"""Trains a small network to remove the streaks from a scan of few projections, without any ground truth.

The network gets the reconstruction of every other projection. Its volume is projected, and must match the
projections that it did not get. The gradient passes back through the projector.
"""

import numpy as np
import torch

import fdkrecon

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
scanner = {"source_to_axis_mm": 200, "source_to_detector_mm": 400, "pixel_mm": 2}
volume = {"size": [40, 40, 16], "voxel_mm": 1}
angles = np.linspace(0, 360, 26, endpoint=False)

scan = fdkrecon.simulate(
    geometry={**scanner, "angles_deg": angles},
    projections={"values": "attenuation"},
    simulation={
        "detector": [48, 24],
        "photons": 5000,
        "phantom": [
            {"radii_mm": [17, 13, 7], "turn_deg": 20, "attenuation_per_mm": 0.02},
            {"center_mm": [6, -3, 1], "radii_mm": 3, "attenuation_per_mm": 0.05},
        ],
    },
)
measured = torch.from_numpy(scan).to(device)
even, odd = (
    fdkrecon.Projector(geometry={**scanner, "angles_deg": angles[first::2]}, detector=(48, 24), volume=volume)
    for first in (0, 1)
)

network = torch.nn.Sequential(
    torch.nn.Conv3d(1, 8, 3, padding=1, bias=False),
    torch.nn.ReLU(),
    torch.nn.Conv3d(8, 1, 3, padding=1, bias=False),
).to(device)
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)

streaky = even.fbp(measured[0::2])[None, None]  # (batch, channel, z, y, x)
for step in range(30):
    cleaned = streaky + network(streaky)
    loss = (odd.forward(cleaned) - measured[1::2]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(f"step {step}: loss {loss.item():.3g}")
