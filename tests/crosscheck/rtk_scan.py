"""Run by a Python that has itk-rtk: writes each scan of a JSON list with RTK's own projector and writers."""

import json
import sys
from pathlib import Path

import itk
from itk import RTK

IMAGE = itk.Image[itk.F, 3]

for scan in json.loads(sys.argv[1]):
    geometry = RTK.ThreeDCircularProjectionGeometry.New()
    for view in scan["views"]:
        geometry.AddProjection(*view)
    RTK.write_geometry(geometry, str(Path(scan["folder"], "geometry.xml")))
    blank = RTK.ConstantImageSource[IMAGE].New()
    blank.SetSize([*scan["size"], len(scan["views"])])
    blank.SetSpacing([*scan["spacing"], 1])
    blank.SetOrigin([*scan["origin"], 0])
    blank.Update()
    stack = blank.GetOutput()
    for center, radius, density in scan["balls"]:
        rays = RTK.RayEllipsoidIntersectionImageFilter[IMAGE, IMAGE].New()
        rays.SetInput(stack)
        rays.SetGeometry(geometry)
        rays.SetCenter(center)
        rays.SetAxis([radius] * 3)
        rays.SetDensity(density)
        rays.Update()
        stack = rays.GetOutput()
        stack.DisconnectPipeline()
    itk.imwrite(stack, str(Path(scan["folder"], scan["name"])))
