# Generated from the table of keys by packaging/python_settings.py; do not edit.
# fmt: off
# ruff: noqa: E501
"""The config's sections, which the functions of fdkrecon take as keyword arguments.

Each is a plain dict. These classes give its keys to editors and type checkers, and their meanings to help().
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

FilePath = str | PathLike[str]

PATH_KEYS = frozenset({
    "scanner",
    "projections.files",
    "projections.flats",
    "projections.darks",
    "geometry.angles_deg",
    "geometry.heights_mm",
    "geometry.vectors",
    "geometry.matrices",
    "output.path",
    "compute.scratch",
    "simulation.truth",
    "simulation.volume",
    "validation.scratch",
})


class Windows(TypedDict, total=False):
    """Makes a time series: one volume for each window of consecutive projections. The volumes are
    numbered from 0, before the extension of `output.path`.

    count
        The number of projections in a window, before `every` is applied.

    step
        The number of projections from the start of one window to that of the next.
    """

    count: int | None
    step: int | None


class Raw(TypedDict, total=False):
    """The layout of raw image files, which have no header that fdkrecon can read.

    size
        The size of each image, as stored. A file may hold any number of images.

    type (default: "uint16")
        The pixel type.

    big_endian (default: False)
        Whether the most significant byte of a pixel comes first.

    header_bytes (default: 0)
        The number of bytes to skip at the start of each file.
    """

    size: ArrayLike | None
    type: Literal["uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"] | None
    big_endian: bool | None
    header_bytes: int | None


class Projections(TypedDict, total=False):
    """The input images, and how they are converted to line integrals.

    files
        The projections. Files from a pattern or a folder are sorted by the numbers in their names;
        a list keeps its own order; a single file supplies all its pages.

    flats (default: "auto")
        The flat field (beam on, no sample): images to average, one level for all pixels, or
        `"auto"` to measure that level from the air in the projections.

    darks (default: 0)
        The dark field (beam off): images to average, or one level for all pixels.

    values (default: "intensity")
        What the pixels hold: raw detector counts, the transmitted fraction of the beam, or line
        integrals (after the logarithm). Flats and darks apply only to raw counts.

    negative_of (default: 0)
        For images that are stored as negatives: each pixel is subtracted from this number, such as
        65535, as it is read. That includes images of flat and dark fields. 0 leaves the images as
        they are.

    order (default: "views")
        What each image holds: one projection, or one detector row with a projection in each of its
        rows. Sinograms start at the top row. All other keys, and flat and dark fields, refer to
        projections.

    allow_gaps (default: False)
        Accepts a series of file names in which some numbers are missing.

    count
        The number of projections in the scan, before `every` is applied. `simulate` and `--watch`
        need it, unless the angles or poses are listed.

    rotate_deg (default: 0)
        Rotates each image counter-clockwise, as a viewer shows it. Use it to make the rotation axis
        vertical.

    flip_columns (default: False)
        Flips each image left to right, after rotation.

    flip_rows (default: False)
        Flips each image top to bottom, after rotation.

    crop (default: [0, 0, 0, 0])
        The number of unbinned pixels to remove from each edge, after rotation and flips.

    bin (default: 1)
        Binning: averages blocks of n x n pixels.

    every (default: 1)
        Uses only every n-th projection.

    leave_out
        Projections that are not used, counted from 0 before `every` is applied. The others keep
        their angles. Bad projections that a run finds are added.

    range
        Uses only these projections, counted from 0 before `every` is applied. They keep their
        angles.

    windows
        Makes a time series: one volume for each window of consecutive projections. The volumes are
        numbered from 0, before the extension of `output.path`.

    raw
        The layout of raw image files, which have no header that fdkrecon can read.
    """

    files: FilePath | Sequence[FilePath] | None
    flats: ArrayLike | FilePath | Sequence[FilePath] | float | Literal["auto"] | None
    darks: ArrayLike | FilePath | Sequence[FilePath] | float | None
    values: Literal["intensity", "transmission", "attenuation"] | None
    negative_of: float | None
    order: Literal["views", "sinograms"] | None
    allow_gaps: bool | None
    count: int | None
    rotate_deg: Literal[0, 90, 180, 270] | None
    flip_columns: bool | None
    flip_rows: bool | None
    crop: ArrayLike | None
    bin: int | None
    every: int | None
    leave_out: ArrayLike | None
    range: ArrayLike | None
    windows: Windows | Mapping[str, Any] | None
    raw: Raw | Mapping[str, Any] | None


class AnglesDeg(TypedDict, total=False):
    """The angle of each projection. As the angle increases, the sample turns clockwise seen from
    above.

    start (default: 0)
        The angle of the first projection.

    step
        The angle between consecutive projections. Give either this or `range`.

    range
        The angular range of the whole scan, divided evenly among the projections.

    includes_end (default: False)
        Whether the last projection is at `start` + `range`. Otherwise it is one step before that.
    """

    start: float | None
    step: float | None
    range: float | None
    includes_end: bool | None


class Geometry(TypedDict, total=False):
    """The scan geometry. Values in pixels refer to the image after rotation and flips, but before
    cropping and binning.

    source_to_axis_mm
        The distance from the focal spot to the rotation axis.

    source_to_detector_mm
        The distance from the focal spot to the detector. It cannot be less than
        `source_to_axis_mm`.

    pixel_mm
        The pixel pitch at the detector, not scaled to the rotation axis.

    angles_deg
        The angle of each projection. As the angle increases, the sample turns clockwise seen from
        above.

    direction (default: "auto")
        The direction of rotation. `"reversed"` negates all angles; `"auto"` finds the direction
        from the projections.

    axis_offset_px (default: "auto")
        The centre of rotation: how many columns to the right of the image centre the rotation axis
        lies, in the central plane.

    axis_tilt_deg (default: "auto")
        The tilt of the rotation axis in the image. Positive means that its top leans to the right.

    row_offset_px (default: 0)
        How many rows below the image centre the central plane meets the detector.

    detector_yaw_deg (default: 0)
        The detector's rotation about the vertical. Positive means that its right edge is farther
        from the source.

    detector_pitch_deg (default: 0)
        The detector's rotation about the horizontal. Positive means that its bottom edge is farther
        from the source.

    feed_mm_per_turn (default: 0)
        For a helix: how far source and detector rise along the sample for each 360 of `angles_deg`,
        before `direction` is applied. They are at z = 0 midway between the least and the greatest
        angle.

    heights_mm
        Instead: the z of source and detector in each projection, for a stack of circles or an
        uneven helix.

    laminography_deg (default: 0)
        For laminography: source and detector are swung together about the origin until the central
        ray climbs by this angle.

    detector_shape (default: "flat")
        An `"arc"` is a cylinder about the upright line through the source. Its pixel width and its
        centre of rotation are measured along the arc.

    beam (default: "cone")
        A `"parallel"` beam has no distances. In `vectors`, its direction then takes the source's
        place, as in ASTRA's `parallel3d_vec`.

    shifts_px
        For a detector that moves sideways during the scan: its shift to the right in each
        projection, in columns. The rotation axis then appears that far to the left.

    shift_factor (default: 1)
        Multiplies `shifts_px`. `"auto"` chooses 1, -1 or 0 by fitting the projections; 0 is right
        if the scanner has already undone the shifts.

    vectors
        A pose for each projection, instead of the keys above, as in ASTRA's `cone_vec`: x, y and z
        in mm of the source, of the detector's centre, of the step to the next column and of the
        step to the next row.

    matrices
        A pose for each projection, instead of the keys above except `pixel_mm`: the three rows of a
        3x4 projection matrix from a point in mm to its detector column and row.
    """

    source_to_axis_mm: float | None
    source_to_detector_mm: float | None
    pixel_mm: float | ArrayLike | None
    angles_deg: AnglesDeg | Mapping[str, Any] | ArrayLike | FilePath | None
    direction: Literal["as-given", "reversed", "auto"] | None
    axis_offset_px: float | Literal["auto"] | None
    axis_tilt_deg: float | Literal["auto"] | None
    row_offset_px: float | Literal["auto"] | None
    detector_yaw_deg: float | None
    detector_pitch_deg: float | None
    feed_mm_per_turn: float | None
    heights_mm: FilePath | ArrayLike | None
    laminography_deg: float | None
    detector_shape: Literal["flat", "arc"] | None
    beam: Literal["cone", "parallel"] | None
    shifts_px: ArrayLike | None
    shift_factor: float | Literal["auto"] | None
    vectors: FilePath | ArrayLike | None
    matrices: FilePath | ArrayLike | None


class Truncation(TypedDict, total=False):
    """Extends the detector rows before filtering if the sample is wider than the field of view.

    diameter_mm
        The diameter of the sample. Give it for a region-of-interest scan of a sample much wider
        than the field of view.
    """

    diameter_mm: float | None


class Zingers(TypedDict, total=False):
    """Removes zingers: bright spots that stray photons leave in single projections. `"auto"` removes
    only those that are clearly brighter than air.

    sigmas (default: 6)
        How many standard deviations of the noise a spot must exceed its surroundings by.
    """

    sigmas: float | None


class Rings(TypedDict, total=False):
    """Reduces ring artefacts by removing the fixed pattern that all projections share. It needs no
    flat fields.

    width_px (default: 4)
        The width of the widest stripe to remove, in binned pixels.
    """

    width_px: int | None


class Flux(TypedDict, total=False):
    """Corrects for changes in the source's intensity, by scaling each projection so that air has no
    attenuation. `"auto"` does so only if the source drifts, or if the flat fields had another
    exposure.

    air_px
        A region that shows air in every projection. It refers to the image after rotation and
        flips, but before cropping and binning.
    """

    air_px: ArrayLike | None


class Drift(TypedDict, total=False):
    """Corrects drift and jitter, by measuring how far the sample's image has moved in each projection.
    `"auto"` does so only if it has clearly moved.

    shifts_px
        For each projection, how many unbinned pixels the sample's image lies from where the
        geometry puts it.
    """

    shifts_px: ArrayLike | None


class Stack(TypedDict, total=False):
    """Measures the true offsets between the parts of a stack where they overlap, and corrects those
    that are clearly wrong.

    offsets_mm
        For each part, from the lowest up: how far its source and detector lie from where the
        geometry puts them.
    """

    offsets_mm: ArrayLike | None


class Corrections(TypedDict, total=False):
    """Corrections that are applied to the projections.

    truncation (default: True)
        Extends the detector rows before filtering if the sample is wider than the field of view.

    bad_pixels (default: True)
        Interpolates defective pixels (dead, stuck or hot) and NaN or infinite values from their
        neighbours.

    failed_columns
        Detector columns to interpolate from their neighbours in some projections. They are counted
        from 0 after rotation and flips, but before cropping and binning. Those that a run finds are
        added.

    failed_rows
        The same for detector rows.

    zingers (default: "auto")
        Removes zingers: bright spots that stray photons leave in single projections. `"auto"`
        removes only those that are clearly brighter than air.

    rings (default: False)
        Reduces ring artefacts by removing the fixed pattern that all projections share. It needs no
        flat fields.

    flux (default: "auto")
        Corrects for changes in the source's intensity, by scaling each projection so that air has
        no attenuation. `"auto"` does so only if the source drifts, or if the flat fields had
        another exposure.

    drift (default: "auto")
        Corrects drift and jitter, by measuring how far the sample's image has moved in each
        projection. `"auto"` does so only if it has clearly moved.

    stack (default: True)
        Measures the true offsets between the parts of a stack where they overlap, and corrects
        those that are clearly wrong.

    cone (default: True)
        Adds the terms that FDK lacks away from the central plane, for a circle or a stack.

    beam_hardening
        Corrects beam hardening by replacing each line integral p with c1 p + c2 p^2 + ... A Nikon
        file supplies its own coefficients.
    """

    truncation: bool | Truncation | Mapping[str, Any] | None
    bad_pixels: bool | None
    failed_columns: ArrayLike | None
    failed_rows: ArrayLike | None
    zingers: bool | Zingers | Mapping[str, Any] | Literal["auto"] | None
    rings: bool | Rings | Mapping[str, Any] | None
    flux: bool | Flux | Mapping[str, Any] | Literal["auto"] | None
    drift: bool | Drift | Mapping[str, Any] | Literal["auto"] | None
    stack: bool | Stack | Mapping[str, Any] | None
    cone: bool | None
    beam_hardening: Literal[False] | ArrayLike | None


class Method(TypedDict, total=False):
    """How the volume is computed from the projections.

    name (default: "fbp")
        `"fbp"` is filtered backprojection: that of Feldkamp, Davis and Kress (FDK), or a formula
        for helices.

    helix (default: "auto")
        The formula for a helix: Katsevich's `"exact"` one, or `"weighted"` FBP, which uses all the
        dose. `"auto"` takes the second for a low or uneven pitch, and for an offset detector.
    """

    name: Literal["fbp"] | None
    helix: Literal["auto", "exact", "weighted"] | None


class Filter(TypedDict, total=False):
    """The reconstruction filter: a ramp, multiplied by a window.

    window (default: "ram-lak")
        The filter window. Ram-Lak is the sharpest; the others give less noise but less detail.

    cutoff (default: 1)
        The cut-off frequency of the window, as a fraction of the Nyquist frequency.

    antialias (default: True)
        If voxels are larger than a pixel at the rotation axis, gives each the mean over its extent
        instead of the value at its centre.
    """

    window: Literal["ram-lak", "shepp-logan", "cosine", "hamming", "hann"] | None
    cutoff: float | None
    antialias: bool | None


class Volume(TypedDict, total=False):
    """The region to reconstruct. z points up along the rotation axis, and is 0 in the central plane. A
    Nikon file supplies its own defaults.

    voxel_mm
        The voxel size.

    size
        The number of voxels along x, y and z.

    center_mm
        The position of the volume's centre.

    rotate_deg (default: [0, 0, 0])
        Turns the grid about its centre, right-handed: about the world's x, then its y, then its z.

    mask (default: True)
        Sets the voxels outside the field of view to 0: those that fall beside, above or below the
        detector in some projections.
    """

    voxel_mm: float | ArrayLike | None
    size: ArrayLike | None
    center_mm: ArrayLike | None
    rotate_deg: ArrayLike | None
    mask: bool | None


class Output(TypedDict, total=False):
    """The output volume.

    path
        Where to write the volume. The extension selects the format; a final `/` gives a folder of
        TIFF slices.

    overwrite (default: False)
        Allows an existing volume to be replaced.

    type (default: "float32")
        The voxel type.

    range (default: "auto")
        For an integer type: the values that its least and greatest numbers stand for. `"auto"`
        finds a range that does not clip, starting from a coarse reconstruction.

    water_per_mm
        The attenuation of water. If it is given, the values and `range` are in Hounsfield units.

    compress (default: False)
        Compresses the volume without loss, if the format supports that.

    report (default: True)
        Writes an HTML report next to the volume.
    """

    path: FilePath | None
    overwrite: bool | None
    type: Literal["float32", "uint16", "uint8", "int16"] | None
    range: Literal["auto"] | ArrayLike | None
    water_per_mm: float | None
    compress: bool | None
    report: bool | None


class Compute(TypedDict, total=False):
    """The hardware that the run may use.

    devices (default: "auto")
        The devices to compute on. Each entry of a list starts one worker, and may be repeated.
        `"auto"` uses all GPUs except much slower ones, or the CPU if there is none.

    device_memory_mb
        The memory limit for each worker, in MiB, on a GPU or on the CPU.

    host_memory_mb
        The limit on the process's main memory, in MiB.

    scratch
        An existing folder on a local disk, for decoded projections that do not fit in memory.

    threads
        The maximum number of threads that compute at once.

    lanes (default: 4)
        The maximum number of voxels that a GPU updates with one texture fetch, which is either 1 or
        4. With 1 or 2, it uses 32-bit floats throughout, and a CPU ignores quarter-turn symmetry.

    symmetry (default: "auto")
        `"near"` gives a GPU four lanes on scans that are not exactly symmetric: it may interpolate
        the filtered projections twice, and shift samples by up to 0.1 px. `"auto"` allows that on a
        GPU if voxels times projections exceed 10^10.

    slabs
        Computes the volume in at least this many equal slabs (groups of slices).
    """

    devices: Literal["auto"] | Literal["cpu"] | Sequence[int | Literal["cpu"]] | None
    device_memory_mb: int | None
    host_memory_mb: int | None
    scratch: FilePath | None
    threads: int | None
    lanes: Literal[1, 2, 4] | None
    symmetry: Literal["auto", "exact", "near"] | None
    slabs: int | None


class Watch(TypedDict, total=False):
    """How `--watch` waits for a scan that is still being written.

    timeout_s (default: 600)
        The run fails if no file appears or changes for this many seconds. This includes the wait
        for the first file.

    settle_s (default: 2)
        How many seconds a file that may be incomplete must stay unchanged before it is used. A
        pause of this length also ends a set of flats or darks.

    flat_count
        The number of flat images to wait for. Set it if some are taken before the scan and some
        after.

    dark_count
        The same for dark images.
    """

    timeout_s: float | None
    settle_s: float | None
    flat_count: int | None
    dark_count: int | None


class Phantom(TypedDict, total=False):
    """A built-in phantom, or a list of shapes. Each shape is an object with the keys below.
    Attenuations add where shapes overlap.

    shape (default: "ellipsoid")
        The type of shape. A cylinder's axis is along z.

    center_mm (default: [0, 0, 0])
        The position of the shape's centre.

    radii_mm
        The shape's semi-axes; a single number sets all three. For a cylinder, z is half its height.

    turn_deg (default: 0)
        The shape's rotation about z, counter-clockwise seen from above.

    attenuation_per_mm
        The attenuation that the shape adds. Use a negative value for a hole in another shape.
    """

    shape: Literal["ellipsoid", "cylinder"]
    center_mm: ArrayLike
    radii_mm: float | ArrayLike
    turn_deg: float
    attenuation_per_mm: float


class Simulation(TypedDict, total=False):
    """The scan that `fdkrecon simulate` writes.

    detector
        The size of the simulated projections, in pixels.

    photons
        Adds Poisson noise, with this many photons per pixel in air.

    seed (default: 0)
        The random seed. The same seed gives the same noise.

    truth
        Where `simulate` also writes the ground-truth volume, in any format that `output.path`
        accepts.

    volume
        A volume file that `simulate` projects in place of the phantom, in any format that
        `output.path` accepts. The file gives the voxel size, the position and the unit.

    field_mm
        The cylinder around the rotation axis that a built-in phantom is scaled to fit.

    phantom (default: "shepp-logan")
        A built-in phantom, or a list of shapes. Each shape is an object with the keys below.
        Attenuations add where shapes overlap.
    """

    detector: ArrayLike | None
    photons: float | None
    seed: int | None
    truth: FilePath | None
    volume: FilePath | None
    field_mm: ArrayLike | None
    phantom: Literal["shepp-logan", "defrise", "quality"] | Sequence[Phantom | Mapping[str, Any]] | None


class Validation(TypedDict, total=False):
    """The limits that `fdkrecon validate` applies. [Validation](validation.md) defines the figures.

    rms_error_percent
        The maximum RMS error, relative to the RMS of the ground truth.

    flat_error_percent
        The maximum RMS error away from edges, relative to the highest contrast.

    insert_error_percent
        The maximum error of the mean value inside any shape.

    uniformity_percent
        The maximum difference between the middle and the four sides of the main material.

    noise_percent
        The maximum standard deviation in the main material.

    mtf_50_per_mm
        The minimum frequency, in cycles per mm, at which the MTF may fall to 50%.

    mtf_10_per_mm
        The same for 10%.

    edge_shift_px
        The maximum outward or inward shift of edges, in binned pixels at the rotation axis.

    marker_error_px
        The maximum position error of any marker, in the same pixels.

    cone_falloff_percent
        The maximum error of the mean value at any cone angle.

    scratch
        An existing folder for the simulated scan, which is deleted when the command ends.
    """

    rms_error_percent: float | None
    flat_error_percent: float | None
    insert_error_percent: float | None
    uniformity_percent: float | None
    noise_percent: float | None
    mtf_50_per_mm: float | None
    mtf_10_per_mm: float | None
    edge_shift_px: float | None
    marker_error_px: float | None
    cone_falloff_percent: float | None
    scratch: FilePath | None


class Sections(TypedDict, total=False):
    """All keyword arguments that stand for parts of a config.

    scanner
        The path of a scanner file. It supplies every key that is absent or null.

    accept (default: [])
        The findings that are to draw a warning instead of a refusal: a name such as `"short-arc"`,
        a list of names, or `"all"`. A refusal ends with its name. By default none is accepted.

    projections
        The input images, and how they are converted to line integrals.

    geometry
        The scan geometry. Values in pixels refer to the image after rotation and flips, but before
        cropping and binning.

    corrections
        Corrections that are applied to the projections.

    method
        How the volume is computed from the projections.

    filter
        The reconstruction filter: a ramp, multiplied by a window.

    volume
        The region to reconstruct. z points up along the rotation axis, and is 0 in the central
        plane. A Nikon file supplies its own defaults.

    output
        The output volume.

    compute
        The hardware that the run may use.

    watch
        How `--watch` waits for a scan that is still being written.

    simulation
        The scan that `fdkrecon simulate` writes.

    validation
        The limits that `fdkrecon validate` applies. [Validation](validation.md) defines the
        figures.
    """

    scanner: FilePath | None
    accept: Literal["wrong-layout", "wrong-values", "wrong-angles", "wrong-axis", "short-arc", "angle-gaps", "steep-pitch", "narrow-field", "small-overlap", "bad-projections", "repeated-end", "stuck-stage", "broken-series", "drift", "stack-offsets", "no-air", "saturation", "truncation", "flat-mismatch", "odd-fields", "flux", "shading", "zingers", "bad-pixels", "dark-pixels", "failed-lines", "all"] | Sequence[Literal["wrong-layout", "wrong-values", "wrong-angles", "wrong-axis", "short-arc", "angle-gaps", "steep-pitch", "narrow-field", "small-overlap", "bad-projections", "repeated-end", "stuck-stage", "broken-series", "drift", "stack-offsets", "no-air", "saturation", "truncation", "flat-mismatch", "odd-fields", "flux", "shading", "zingers", "bad-pixels", "dark-pixels", "failed-lines", "all"]] | None
    projections: Projections | Mapping[str, Any] | None
    geometry: Geometry | Mapping[str, Any] | None
    corrections: Corrections | Mapping[str, Any] | None
    method: Method | Mapping[str, Any] | None
    filter: Filter | Mapping[str, Any] | None
    volume: Volume | Mapping[str, Any] | None
    output: FilePath | Output | Mapping[str, Any] | None
    compute: Compute | Mapping[str, Any] | None
    watch: bool | Watch | Mapping[str, Any] | None
    simulation: Simulation | Mapping[str, Any] | None
    validation: Validation | Mapping[str, Any] | None
