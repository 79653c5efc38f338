"""Run by a Python that has itk-rtk: for each scan of a JSON list, projects ellipsoids with RTK's analytic
projector and reconstructs them with RTK's FDK. Everything is in RTK's own frame."""

import json
import sys
from pathlib import Path

import itk
import numpy as np
from itk import RTK

IMAGE = itk.Image[itk.F, 3]


def blank(size, spacing):
    source = RTK.ConstantImageSource[IMAGE].New()
    source.SetSize(size)
    source.SetSpacing(spacing)
    source.SetOrigin([-(count - 1) / 2 * step for count, step in zip(size, spacing, strict=True)])
    source.Update()
    return source.GetOutput()


def applied(step, geometry, *inputs):
    for index, image in enumerate(inputs):
        step.SetInput(index, image)
    step.SetGeometry(geometry)
    step.Update()
    result = step.GetOutput()
    result.DisconnectPipeline()
    return result


for scan in json.loads(sys.argv[1]):
    folder, views = Path(scan["folder"]), scan["views"]
    geometry = RTK.ThreeDCircularProjectionGeometry.New()
    for view in range(views):
        geometry.AddProjection(200, 400, view * scan["arc_deg"] / views, scan["shift_mm"], 0)
    RTK.write_geometry(geometry, str(folder / "geometry.xml"))
    stack = blank([*scan["detector"], views], [1, 1, 1])
    for center, radii, density in scan["ellipsoids"]:
        rays = RTK.RayEllipsoidIntersectionImageFilter[IMAGE, IMAGE].New()
        rays.SetCenter(center)
        rays.SetAxis(radii)
        rays.SetDensity(density)
        stack = applied(rays, geometry, stack)
    itk.imwrite(stack, str(folder / "projections.mha"))
    stack = applied(RTK.DisplacedDetectorImageFilter[IMAGE].New(), geometry, stack)
    stack = applied(RTK.ParkerShortScanImageFilter[IMAGE].New(), geometry, stack)
    volume = blank(scan["size"], [scan["voxel_mm"]] * 3)
    volume = applied(RTK.FDKConeBeamReconstructionFilter[IMAGE].New(), geometry, volume, stack)
    np.save(folder / "rtk.npy", itk.array_from_image(volume))
