#include "config/keys.h"

#include "config/kinds/kinds.h"
#include "config/types.h"
#include "methods/methods.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MEMBER_OF(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)NULL)->member)
#define MEMBER(member) MEMBER_OF(struct config, member)
#define AT(member) .offset = offsetof(struct config, member)
#define FLAG(member) .flag_offset = offsetof(struct config, member)
#define CHOICES(...)                                                                                         \
    .choices = (const char *const[])                                                                         \
    {                                                                                                        \
        __VA_ARGS__, NULL                                                                                    \
    }

#define BETWEEN(least, most) .range = {.low = (least), .high = (most)}
#define ANY BETWEEN(-INFINITY, INFINITY)
#define NOT_ZERO .range = {.low = -INFINITY, .high = INFINITY, .excludes_zero = true}
#define POSITIVE_UP_TO(most) .range = {.low = 0, .high = (most), .excludes_zero = true}
#define POSITIVE POSITIVE_UP_TO(INFINITY)
#define LIMIT(figure) MEMBER(validation.limits[figure]), POSITIVE, .default_words = "depends on the scan"

enum { LONGEST_SIDE = 262144, MOST_SLICES = 4194304, MOST_MIB = 1000000000 };

/* CHOICES are listed in the order of the enum that they are read into. The formatter is off because it would
 * put each field on a line of its own. */
/* clang-format off */
const struct key config_keys[] = {
    {"scanner", &kind_path, MEMBER(scanner_path), .role = ROLE_THIS_RUN_ONLY,
     .help = "The path of a scanner file. It supplies every key that is absent or null."},
    {"accept", &kind_findings, MEMBER(accept), .choices = FINDING_NAMES, .default_json = "[]",
     .role = ROLE_INCIDENTAL,
     .help = "The findings that are to draw a warning instead of a refusal: a name such as `\"short-arc\"`, a list "
             "of names, or `\"all\"`. A refusal ends with its name. By default none is accepted."},

    {"projections", &kind_section,
     .help = "The input images, and how they are converted to line integrals."},
    {"projections.files", &kind_files, AT(projections.files), .need = NEED_WITHOUT_ARRAY,
     .help = "The projections. Files from a pattern or a folder are sorted by the numbers in their names; a list "
             "keeps its own order; a single file supplies all its pages."},
    {"projections.flats", &kind_field, AT(projections.flats), POSITIVE, CHOICES("auto"),
     .default_json = "\"auto\"",
     .help = "The flat field (beam on, no sample): images to average, one level for all pixels, or `\"auto\"` to "
             "measure that level from the air in the projections."},
    {"projections.darks", &kind_field, AT(projections.darks), ANY, .default_json = "0",
     .help = "The dark field (beam off): images to average, or one level for all pixels."},
    {"projections.values", &kind_word, MEMBER(projections.values),
     CHOICES("intensity", "transmission", "attenuation"), .default_json = "\"intensity\"",
     .help = "What the pixels hold: raw detector counts, the transmitted fraction of the beam, or line integrals "
             "(after the logarithm). Flats and darks apply only to raw counts."},
    {"projections.negative_of", &kind_number, MEMBER(projections.negative_of), BETWEEN(0, INFINITY),
     .default_json = "0",
     .help = "For images that are stored as negatives: each pixel is subtracted from this number, such as 65535, "
             "as it is read. That includes images of flat and dark fields. 0 leaves the images as they are."},
    {"projections.order", &kind_word, MEMBER(projections.order), CHOICES("views", "sinograms"),
     .default_json = "\"views\"",
     .help = "What each image holds: one projection, or one detector row with a projection in each of its rows. "
             "Sinograms start at the top row. All other keys, and flat and dark fields, refer to projections."},
    {"projections.allow_gaps", &kind_switch, MEMBER(projections.allow_gaps), .default_json = "false",
     .role = ROLE_INCIDENTAL,
     .help = "Accepts a series of file names in which some numbers are missing."},
    {"projections.count", &kind_whole, MEMBER(projections.count), BETWEEN(1, MOST_VIEWS),
     .need = NEED_TO_COUNT_VIEWS, .default_words = "as many as are found", .role = ROLE_INCIDENTAL,
     .help = "The number of projections in the scan, before `every` is applied. `simulate` and `--watch` need "
             "it, unless the angles or poses are listed."},
    {"projections.rotate_deg", &kind_whole_choice, MEMBER(projections.rotate_deg),
     CHOICES("0", "90", "180", "270"), .default_json = "0",
     .help = "Rotates each image counter-clockwise, as a viewer shows it. Use it to make the rotation axis "
             "vertical."},
    {"projections.flip_columns", &kind_switch, MEMBER(projections.flip_columns), .default_json = "false",
     .help = "Flips each image left to right, after rotation."},
    {"projections.flip_rows", &kind_switch, MEMBER(projections.flip_rows), .default_json = "false",
     .help = "Flips each image top to bottom, after rotation."},
    {"projections.crop", &kind_wholes, MEMBER(projections.crop), BETWEEN(0, LONGEST_SIDE),
     .shape = "[left, top, right, bottom]", .default_json = "[0, 0, 0, 0]",
     .help = "The number of unbinned pixels to remove from each edge, after rotation and flips."},
    {"projections.bin", &kind_whole, MEMBER(projections.bin), BETWEEN(1, LONGEST_SIDE), .default_json = "1",
     .help = "Binning: averages blocks of n x n pixels."},
    {"projections.every", &kind_whole, MEMBER(projections.every), BETWEEN(1, MOST_VIEWS), .default_json = "1",
     .help = "Uses only every n-th projection."},
    {"projections.leave_out", &kind_whole_rows, MEMBER(projections.leave_out), BETWEEN(0, MOST_VIEWS),
     .shape = "[first projection, last projection]", .default_words = "those that are found to be bad",
     .help = "Projections that are not used, counted from 0 before `every` is applied. The others keep their "
             "angles. Bad projections that a run finds are added."},
    {"projections.range", &kind_wholes, MEMBER(projections.range), BETWEEN(0, MOST_VIEWS), FLAG(projections.has_range),
     .shape = "[first projection, last projection]", .default_words = "all",
     .help = "Uses only these projections, counted from 0 before `every` is applied. They keep their angles."},
    {"projections.windows", &kind_section, FLAG(projections.has_windows), .default_words = "one volume",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "Makes a time series: one volume for each window of consecutive projections. The volumes are numbered "
             "from 0, before the extension of `output.path`."},
    {"projections.windows.count", &kind_whole, MEMBER(projections.windows.count), BETWEEN(2, MOST_VIEWS),
     .need = NEED_IN_OBJECT,
     .help = "The number of projections in a window, before `every` is applied."},
    {"projections.windows.step", &kind_whole, MEMBER(projections.windows.step), BETWEEN(1, MOST_VIEWS),
     .default_words = "`count`",
     .help = "The number of projections from the start of one window to that of the next."},
    {"projections.raw", &kind_section, FLAG(projections.has_raw), .default_words = "the files have headers",
     .help = "The layout of raw image files, which have no header that fdkrecon can read."},
    {"projections.raw.size", &kind_wholes, MEMBER(projections.raw.size), BETWEEN(1, LONGEST_SIDE),
     .shape = "[columns, rows]", .need = NEED_IN_OBJECT,
     .help = "The size of each image, as stored. A file may hold any number of images."},
    {"projections.raw.type", &kind_word, MEMBER(projections.raw.type),
     CHOICES("uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"),
     .default_json = "\"uint16\"",
     .help = "The pixel type."},
    {"projections.raw.big_endian", &kind_switch, MEMBER(projections.raw.big_endian), .default_json = "false",
     .help = "Whether the most significant byte of a pixel comes first."},
    {"projections.raw.header_bytes", &kind_whole, MEMBER(projections.raw.header_bytes), BETWEEN(0, INT32_MAX),
     .default_json = "0",
     .help = "The number of bytes to skip at the start of each file."},

    {"geometry", &kind_section,
     .help = "The scan geometry. Values in pixels refer to the image after rotation and flips, but before "
             "cropping and binning."},
    {"geometry.source_to_axis_mm", &kind_number, MEMBER(geometry.scanner.source_to_axis_mm), POSITIVE,
     .need = NEED_FOR_RIGID_CONE, .rigid_only = true,
     .help = "The distance from the focal spot to the rotation axis."},
    {"geometry.source_to_detector_mm", &kind_number, MEMBER(geometry.scanner.source_to_detector_mm), POSITIVE,
     .need = NEED_FOR_RIGID_CONE, .rigid_only = true,
     .help = "The distance from the focal spot to the detector. It cannot be less than `source_to_axis_mm`."},
    {"geometry.pixel_mm", &kind_number_or_each, MEMBER(geometry.scanner.pixel_mm), POSITIVE,
     .shape = "[width, height]", .need = NEED_WITHOUT_VECTORS,
     .help = "The pixel pitch at the detector, not scaled to the rotation axis."},
    {"geometry.angles_deg", &kind_angles, MEMBER(geometry.angles), ANY,
     .need = NEED_WITHOUT_POSES, .rigid_only = true,
     .help = "The angle of each projection. As the angle increases, the sample turns clockwise seen from above."},
    {"geometry.angles_deg.start", &kind_number, MEMBER(geometry.angles.start_deg), ANY, .default_json = "0",
     .help = "The angle of the first projection."},
    {"geometry.angles_deg.step", &kind_number, MEMBER(geometry.angles.step_deg), NOT_ZERO,
     .help = "The angle between consecutive projections. Give either this or `range`."},
    {"geometry.angles_deg.range", &kind_number, MEMBER(geometry.angles.range_deg), NOT_ZERO,
     .help = "The angular range of the whole scan, divided evenly among the projections."},
    {"geometry.angles_deg.includes_end", &kind_switch, MEMBER(geometry.angles.includes_end),
     .default_json = "false",
     .help = "Whether the last projection is at `start` + `range`. Otherwise it is one step before that."},
    {"geometry.direction", &kind_word, MEMBER(geometry.direction), CHOICES("as-given", "reversed", "auto"),
     .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "\"as-given\"",
     .help = "The direction of rotation. `\"reversed\"` negates all angles; `\"auto\"` finds the direction from "
             "the projections."},
    {"geometry.axis_offset_px", &kind_number_or_auto, MEMBER(geometry.scanner.axis_offset_px), ANY,
     FLAG(geometry.axis_offset_origin), .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "0",
     .help = "The centre of rotation: how many columns to the right of the image centre the rotation axis lies, "
             "in the central plane."},
    {"geometry.axis_tilt_deg", &kind_number_or_auto, MEMBER(geometry.scanner.axis_tilt_deg), BETWEEN(-45, 45),
     FLAG(geometry.axis_tilt_origin), .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "0",
     .help = "The tilt of the rotation axis in the image. Positive means that its top leans to the right."},
    {"geometry.row_offset_px", &kind_number_or_auto, MEMBER(geometry.scanner.row_offset_px), ANY,
     FLAG(geometry.row_offset_origin), .default_json = "0", .rigid_only = true,
     .help = "How many rows below the image centre the central plane meets the detector."},
    {"geometry.detector_yaw_deg", &kind_number, MEMBER(geometry.scanner.detector_yaw_deg), BETWEEN(-60, 60),
     .default_json = "0", .rigid_only = true,
     .help = "The detector's rotation about the vertical. Positive means that its right edge is farther from the "
             "source."},
    {"geometry.detector_pitch_deg", &kind_number, MEMBER(geometry.scanner.detector_pitch_deg), BETWEEN(-60, 60),
     .default_json = "0", .rigid_only = true,
     .help = "The detector's rotation about the horizontal. Positive means that its bottom edge is farther from "
             "the source."},
    {"geometry.feed_mm_per_turn", &kind_number, MEMBER(geometry.feed_mm_per_turn), ANY, .default_json = "0",
     .rigid_only = true,
     .help = "For a helix: how far source and detector rise along the sample for each 360 of `angles_deg`, before "
             "`direction` is applied. They are at z = 0 midway between the least and the greatest angle."},
    {"geometry.heights_mm", &kind_heights, MEMBER(geometry.heights), ANY, FLAG(geometry.has_heights),
     .rigid_only = true,
     .help = "Instead: the z of source and detector in each projection, for a stack of circles or an uneven helix."},
    {"geometry.laminography_deg", &kind_number, MEMBER(geometry.scanner.laminography_deg), BETWEEN(-70, 70),
     .default_json = "0", .rigid_only = true,
     .help = "For laminography: source and detector are swung together about the origin until the central ray "
             "climbs by this angle."},
    {"geometry.detector_shape", &kind_word, MEMBER(geometry.scanner.detector_shape), CHOICES("flat", "arc"),
     .default_json = "\"flat\"",
     .help = "An `\"arc\"` is a cylinder about the upright line through the source. Its pixel width and its "
             "centre of rotation are measured along the arc."},
    {"geometry.beam", &kind_word, MEMBER(geometry.beam), CHOICES("cone", "parallel"), .default_json = "\"cone\"",
     .help = "A `\"parallel\"` beam has no distances. In `vectors`, its direction then takes the source's place, as "
             "in ASTRA's `parallel3d_vec`."},
    {"geometry.shifts_px", &kind_shifts, AT(geometry), ANY, FLAG(geometry.has_shifts), .rigid_only = true,
     .help = "For a detector that moves sideways during the scan: its shift to the right in each projection, in "
             "columns. The rotation axis then appears that far to the left."},
    {"geometry.shift_factor", &kind_number_or_auto, MEMBER(geometry.shift_factor), ANY,
     FLAG(geometry.shift_origin), .default_json = "1", .rigid_only = true, .needs_key = "geometry.shifts_px",
     .help = "Multiplies `shifts_px`. `\"auto\"` chooses 1, -1 or 0 by fitting the projections; 0 is right if "
             "the scanner has already undone the shifts."},
    {"geometry.vectors", &kind_poses, MEMBER(geometry.vectors), ANY, FLAG(geometry.has_vectors),
     .help = "A pose for each projection, instead of the keys above, as in ASTRA's `cone_vec`: x, y and z in mm "
             "of the source, of the detector's centre, of the step to the next column and of the step to the "
             "next row."},
    {"geometry.matrices", &kind_poses, MEMBER(geometry.matrices), ANY, FLAG(geometry.has_matrices),
     .help = "A pose for each projection, instead of the keys above except `pixel_mm`: the three rows of a 3x4 "
             "projection matrix from a point in mm to its detector column and row."},

    {"corrections", &kind_section,
     .help = "Corrections that are applied to the projections."},
    {"corrections.truncation", &kind_option, MEMBER(corrections.truncation.mode), .default_json = "true",
     .help = "Extends the detector rows before filtering if the sample is wider than the field of view."},
    {"corrections.truncation.diameter_mm", &kind_number, MEMBER(corrections.truncation.diameter_mm), POSITIVE,
     .default_words = "estimated from each row's slope at the edge",
     .help = "The diameter of the sample. Give it for a region-of-interest scan of a sample much wider than the "
             "field of view."},
    {"corrections.bad_pixels", &kind_switch, MEMBER(corrections.bad_pixels), .default_json = "true",
     .help = "Interpolates defective pixels (dead, stuck or hot) and NaN or infinite values from their "
             "neighbours."},
    {"corrections.failed_columns", &kind_whole_rows, MEMBER(corrections.failed_columns), BETWEEN(0, MOST_VIEWS),
     .shape = "[first column, last column, first projection, last projection]",
     .default_words = "those that are found to fail",
     .help = "Detector columns to interpolate from their neighbours in some projections. They are counted from 0 "
             "after rotation and flips, but before cropping and binning. Those that a run finds are added."},
    {"corrections.failed_rows", &kind_whole_rows, MEMBER(corrections.failed_rows), BETWEEN(0, MOST_VIEWS),
     .shape = "[first row, last row, first projection, last projection]",
     .default_words = "those that are found to fail",
     .help = "The same for detector rows."},
    {"corrections.zingers", &kind_option, MEMBER(corrections.zingers.mode), CHOICES("auto"),
     .default_json = "\"auto\"", .format_1_json = "false",
     .help = "Removes zingers: bright spots that stray photons leave in single projections. `\"auto\"` removes "
             "only those that are clearly brighter than air."},
    {"corrections.zingers.sigmas", &kind_number, MEMBER(corrections.zingers.sigmas), BETWEEN(1, 1000),
     .default_json = "6",
     .help = "How many standard deviations of the noise a spot must exceed its surroundings by."},
    {"corrections.rings", &kind_option, MEMBER(corrections.rings.mode), .default_json = "false",
     .help = "Reduces ring artefacts by removing the fixed pattern that all projections share. It needs no flat "
             "fields."},
    {"corrections.rings.width_px", &kind_whole, MEMBER(corrections.rings.width_px), BETWEEN(1, 64),
     .default_json = "4",
     .help = "The width of the widest stripe to remove, in binned pixels."},
    {"corrections.flux", &kind_option, MEMBER(corrections.flux.mode), CHOICES("auto"),
     .default_json = "\"auto\"", .format_1_json = "false",
     .help = "Corrects for changes in the source's intensity, by scaling each projection so that air has no "
             "attenuation. `\"auto\"` does so only if the source drifts, or if the flat fields had another "
             "exposure."},
    {"corrections.flux.air_px", &kind_wholes, MEMBER(corrections.flux.air_px), BETWEEN(0, LONGEST_SIDE),
     .shape = "[first column, first row, columns, rows]", FLAG(corrections.flux.has_air),
     .default_words = "found in the projections",
     .help = "A region that shows air in every projection. It refers to the image after rotation and flips, but "
             "before cropping and binning."},
    {"corrections.drift", &kind_option, MEMBER(corrections.drift), CHOICES("auto"),
     .default_json = "\"auto\"", .format_1_json = "false",
     .help = "Corrects drift and jitter, by measuring how far the sample's image has moved in each projection. "
             "`\"auto\"` does so only if it has clearly moved."},
    {"corrections.drift.shifts_px", &kind_number_rows, MEMBER(corrections.drift.shifts_px),
     BETWEEN(-LONGEST_SIDE, LONGEST_SIDE), .shape = "[right, down]", FLAG(corrections.drift.has_shifts),
     .default_words = "measured from the projections",
     .help = "For each projection, how many unbinned pixels the sample's image lies from where the geometry puts "
             "it."},
    {"corrections.stack", &kind_option, MEMBER(corrections.stack), .default_json = "true",
     .help = "Measures the true offsets between the parts of a stack where they overlap, and corrects those that "
             "are clearly wrong."},
    {"corrections.stack.offsets_mm", &kind_number_rows, MEMBER(corrections.stack.offsets_mm), BETWEEN(-1e6, 1e6),
     .shape = "[x, y, z]", FLAG(corrections.stack.has_offsets), .default_words = "measured from the projections",
     .help = "For each part, from the lowest up: how far its source and detector lie from where the geometry puts "
             "them."},
    {"corrections.cone", &kind_switch, MEMBER(corrections.cone), .default_json = "true", .format_1_json = "false",
     .help = "Adds the terms that FDK lacks away from the central plane, for a circle or a stack."},
    {"corrections.beam_hardening", &kind_polynomial, AT(corrections.beam_hardening), ANY,
     .help = "Corrects beam hardening by replacing each line integral p with c1 p + c2 p^2 + ... A Nikon file "
             "supplies its own coefficients."},

    {"method", &kind_section,
     .help = "How the volume is computed from the projections."},
    {"method.name", &kind_word, MEMBER(method), .choices = (const char *const[]){METHODS(METHOD_NAME) NULL},
     .default_json = "\"fbp\"",
     .help = "`\"fbp\"` is filtered backprojection: that of Feldkamp, Davis and Kress (FDK), or a formula for helices."},
    {"method.helix", &kind_word, MEMBER(helix_formula), CHOICES("auto", "exact", "weighted"),
     .default_json = "\"auto\"",
     .help = "The formula for a helix: Katsevich's `\"exact\"` one, or `\"weighted\"` FBP, which uses all the dose. "
             "`\"auto\"` takes the second for a low or uneven pitch, and for an offset detector."},

    {"filter", &kind_section,
     .help = "The reconstruction filter: a ramp, multiplied by a window."},
    {"filter.window", &kind_word, MEMBER(filter.window),
     CHOICES("ram-lak", "shepp-logan", "cosine", "hamming", "hann"), .default_json = "\"ram-lak\"",
     .help = "The filter window. Ram-Lak is the sharpest; the others give less noise but less detail."},
    {"filter.cutoff", &kind_number, MEMBER(filter.cutoff), POSITIVE_UP_TO(1), .default_json = "1",
     .help = "The cut-off frequency of the window, as a fraction of the Nyquist frequency."},
    {"filter.antialias", &kind_switch, MEMBER(filter.antialias), .default_json = "true", .format_1_json = "false",
     .help = "If voxels are larger than a pixel at the rotation axis, gives each the mean over its extent "
             "instead of the value at its centre."},

    {"volume", &kind_section,
     .help = "The region to reconstruct. z points up along the rotation axis, and is 0 in the central plane. A "
             "Nikon file supplies its own defaults."},
    {"volume.voxel_mm", &kind_number_or_each, MEMBER(volume.grid.voxel_mm), POSITIVE, .shape = "[x, y, z]",
     FLAG(volume.has_voxel), .default_words = "the binned pixel size at the rotation axis",
     .help = "The voxel size."},
    {"volume.size", &kind_wholes, MEMBER(volume.grid.size),
     .range = {.low = 1, .high = LONGEST_SIDE, .last_high = MOST_SLICES}, .shape = "[x, y, z]",
     FLAG(volume.has_size), .default_words = "enough for the field of view",
     .help = "The number of voxels along x, y and z."},
    {"volume.center_mm", &kind_numbers, MEMBER(volume.grid.center_mm), ANY, .shape = "[x, y, z]",
     FLAG(volume.has_center), .default_words = "the origin; without `size`, the middle of the field of view",
     .help = "The position of the volume's centre."},
    {"volume.rotate_deg", &kind_numbers, MEMBER(volume.grid.rotate_deg), BETWEEN(-360, 360), .shape = "[x, y, z]",
     .default_json = "[0, 0, 0]",
     .help = "Turns the grid about its centre, right-handed: about the world's x, then its y, then its z."},
    {"volume.mask", &kind_switch, MEMBER(volume.mask), .default_json = "true",
     .help = "Sets the voxels outside the field of view to 0: those that fall beside, above or below the "
             "detector in some projections."},

    {"output", &kind_section,
     .help = "The output volume."},
    {"output.path", &kind_path, MEMBER(output.path), .need = NEED_TO_RECONSTRUCT, .role = ROLE_INCIDENTAL,
     .help = "Where to write the volume. The extension selects the format; a final `/` gives a folder of TIFF "
             "slices."},
    {"output.overwrite", &kind_switch, MEMBER(output.overwrite), .default_json = "false",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "Allows an existing volume to be replaced."},
    {"output.type", &kind_word, MEMBER(output.encoding.type), CHOICES("float32", "uint16", "uint8", "int16"),
     .default_json = "\"float32\"",
     .help = "The voxel type."},
    {"output.range", &kind_range, AT(output.encoding.range), .default_json = "\"auto\"",
     .help = "For an integer type: the values that its least and greatest numbers stand for. `\"auto\"` finds a "
             "range that does not clip, starting from a coarse reconstruction."},
    {"output.water_per_mm", &kind_number, MEMBER(output.encoding.water_per_mm), BETWEEN(1e-12, 1e12),
     .default_words = "values are in 1/mm",
     .help = "The attenuation of water. If it is given, the values and `range` are in Hounsfield units."},
    {"output.compress", &kind_switch, MEMBER(output.compress), .default_json = "false",
     .help = "Compresses the volume without loss, if the format supports that."},
    {"output.report", &kind_switch, MEMBER(output.report), .default_json = "true", .role = ROLE_INCIDENTAL,
     .help = "Writes an HTML report next to the volume."},

    {"compute", &kind_section,
     .help = "The hardware that the run may use."},
    {"compute.devices", &kind_devices, AT(compute.devices), BETWEEN(0, 1023), .default_json = "\"auto\"",
     .role = ROLE_INCIDENTAL,
     .help = "The devices to compute on. Each entry of a list starts one worker, and may be repeated. `\"auto\"` "
             "uses all GPUs except much slower ones, or the CPU if there is none."},
    {"compute.device_memory_mb", &kind_whole, MEMBER(compute.device_memory_mb), BETWEEN(1, MOST_MIB),
     .default_words = "the free memory", .role = ROLE_INCIDENTAL,
     .help = "The memory limit for each worker, in MiB, on a GPU or on the CPU."},
    {"compute.host_memory_mb", &kind_whole, MEMBER(compute.host_memory_mb), BETWEEN(1, MOST_MIB),
     .default_words = "what the machine and the cgroup allow", .role = ROLE_INCIDENTAL,
     .help = "The limit on the process's main memory, in MiB."},
    {"compute.scratch", &kind_path, MEMBER(scratch_path), .default_words = "the output's folder",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "An existing folder on a local disk, for decoded projections that do not fit in memory."},
    {"compute.threads", &kind_whole, MEMBER(compute.threads), BETWEEN(1, 1024),
     .default_words = "the cores that the process may use", .role = ROLE_INCIDENTAL,
     .help = "The maximum number of threads that compute at once."},
    {"compute.lanes", &kind_whole_choice, MEMBER(compute.lanes), CHOICES("1", "2", "4"), .default_json = "4",
     .role = ROLE_DECIDES_ROUNDING,
     .help = "The maximum number of voxels that a GPU updates with one texture fetch, which is "
             "either 1 or 4. With 1 or 2, it uses 32-bit floats throughout, and a CPU ignores quarter-turn symmetry."},
    {"compute.symmetry", &kind_word, MEMBER(compute.symmetry), CHOICES("auto", "exact", "near"),
     .default_json = "\"auto\"", .role = ROLE_DECIDES_ROUNDING,
     .help = "`\"near\"` gives a GPU four lanes on scans that are not exactly symmetric: it may interpolate the "
             "filtered projections twice, and shift samples by up to 0.1 px. `\"auto\"` allows that on a GPU if voxels times "
             "projections exceed 10^10."},
    {"compute.slabs", &kind_whole, MEMBER(compute.slabs), BETWEEN(1, MOST_SLICES),
     .default_words = "chosen to fit the memory", .role = ROLE_INCIDENTAL,
     .help = "Computes the volume in at least this many equal slabs (groups of slices)."},

    {"watch", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "How `--watch` waits for a scan that is still being written."},
    {"watch.timeout_s", &kind_number, MEMBER(watch.timeout_s), POSITIVE, .default_json = "600",
     .help = "The run fails if no file appears or changes for this many seconds. This includes the wait for the "
             "first file."},
    {"watch.settle_s", &kind_number, MEMBER(watch.settle_s), POSITIVE, .default_json = "2",
     .help = "How many seconds a file that may be incomplete must stay unchanged before it is used. A pause of "
             "this length also ends a set of flats or darks."},
    {"watch.flat_count", &kind_whole, MEMBER(watch.flat_count), BETWEEN(1, MOST_VIEWS),
     .default_words = "those that arrive before a pause",
     .help = "The number of flat images to wait for. Set it if some are taken before the scan and some after."},
    {"watch.dark_count", &kind_whole, MEMBER(watch.dark_count), BETWEEN(1, MOST_VIEWS),
     .default_words = "those that arrive before a pause",
     .help = "The same for dark images."},

    {"simulation", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "The scan that `fdkrecon simulate` writes."},
    {"simulation.detector", &kind_wholes, MEMBER(simulation.detector), BETWEEN(1, LONGEST_SIDE),
     .shape = "[columns, rows]", .need = NEED_TO_SIMULATE,
     .help = "The size of the simulated projections, in pixels."},
    {"simulation.photons", &kind_number, MEMBER(simulation.photons), POSITIVE, .default_words = "no noise",
     .help = "Adds Poisson noise, with this many photons per pixel in air."},
    {"simulation.seed", &kind_whole, MEMBER(simulation.seed), BETWEEN(0, INT32_MAX), .default_json = "0",
     .help = "The random seed. The same seed gives the same noise."},
    {"simulation.truth", &kind_path, MEMBER(simulation.truth_path), .role = ROLE_THIS_RUN_ONLY,
     .help = "Where `simulate` also writes the ground-truth volume, in any format that `output.path` accepts."},
    {"simulation.volume", &kind_path, MEMBER(simulation.volume_path), .default_words = "the phantom",
     .help = "A volume file that `simulate` projects in place of the phantom, in any format that `output.path` "
             "accepts. The file gives the voxel size, the position and the unit."},
    {"simulation.field_mm", &kind_numbers, MEMBER(simulation.field_mm), ANY, .shape = "[radius, bottom, top]",
     FLAG(simulation.has_field), .default_words = "the field of view",
     .help = "The cylinder around the rotation axis that a built-in phantom is scaled to fit."},
    {"simulation.phantom", &kind_phantom, AT(simulation.phantom), .default_json = "\"shepp-logan\"",
     .help = "A built-in phantom, or a list of shapes. Each shape is an object with the keys below. Attenuations "
             "add where shapes overlap."},
    {"simulation.phantom.shape", &kind_word, MEMBER_OF(struct shape, kind), CHOICES("ellipsoid", "cylinder"),
     .default_json = "\"ellipsoid\"",
     .help = "The type of shape. A cylinder's axis is along z."},
    {"simulation.phantom.center_mm", &kind_numbers, MEMBER_OF(struct shape, center_mm), ANY,
     .shape = "[x, y, z]", .default_json = "[0, 0, 0]",
     .help = "The position of the shape's centre."},
    {"simulation.phantom.radii_mm", &kind_number_or_each, MEMBER_OF(struct shape, radii_mm), POSITIVE,
     .shape = "[x, y, z]", .need = NEED_IN_OBJECT,
     .help = "The shape's semi-axes; a single number sets all three. For a cylinder, z is half its height."},
    {"simulation.phantom.turn_deg", &kind_number, MEMBER_OF(struct shape, turn_deg), ANY,
     .default_json = "0",
     .help = "The shape's rotation about z, counter-clockwise seen from above."},
    {"simulation.phantom.attenuation_per_mm", &kind_number, MEMBER_OF(struct shape, attenuation_per_mm), ANY,
     .need = NEED_IN_OBJECT,
     .help = "The attenuation that the shape adds. Use a negative value for a hole in another shape."},

    {"validation", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "The limits that `fdkrecon validate` applies. [Validation](validation.md) defines the figures."},
    {"validation.rms_error_percent", &kind_number, LIMIT(FIGURE_RMS_ERROR),
     .help = "The maximum RMS error, relative to the RMS of the ground truth."},
    {"validation.flat_error_percent", &kind_number, LIMIT(FIGURE_FLAT_ERROR),
     .help = "The maximum RMS error away from edges, relative to the highest contrast."},
    {"validation.insert_error_percent", &kind_number, LIMIT(FIGURE_INSERT_ERROR),
     .help = "The maximum error of the mean value inside any shape."},
    {"validation.uniformity_percent", &kind_number, LIMIT(FIGURE_UNIFORMITY),
     .help = "The maximum difference between the middle and the four sides of the main material."},
    {"validation.noise_percent", &kind_number, LIMIT(FIGURE_NOISE),
     .help = "The maximum standard deviation in the main material."},
    {"validation.mtf_50_per_mm", &kind_number, LIMIT(FIGURE_MTF_50),
     .help = "The minimum frequency, in cycles per mm, at which the MTF may fall to 50%."},
    {"validation.mtf_10_per_mm", &kind_number, LIMIT(FIGURE_MTF_10),
     .help = "The same for 10%."},
    {"validation.edge_shift_px", &kind_number, LIMIT(FIGURE_EDGE_SHIFT),
     .help = "The maximum outward or inward shift of edges, in binned pixels at the rotation axis."},
    {"validation.marker_error_px", &kind_number, LIMIT(FIGURE_MARKER_ERROR),
     .help = "The maximum position error of any marker, in the same pixels."},
    {"validation.cone_falloff_percent", &kind_number, LIMIT(FIGURE_CONE_FALLOFF),
     .help = "The maximum error of the mean value at any cone angle."},
    {"validation.scratch", &kind_path, MEMBER(validation.scratch_path), .default_words = "the output's folder",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "An existing folder for the simulated scan, which is deleted when the command ends."},
    {0},
};
/* clang-format on */

const struct key *key_find(const char *name)
{
    for (const struct key *key = config_keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

bool key_decides_result(const struct key *key)
{
    for (const struct key *outer = config_keys; outer <= key; outer++) {
        const size_t length = strlen(outer->name);
        if (outer->role >= ROLE_INCIDENTAL && strncmp(key->name, outer->name, length) == 0 &&
            (outer == key || key->name[length] == '.'))
            return false;
    }
    return true;
}

const char *key_choice(const char *name, int value)
{
    return key_find(name)->choices[value];
}

const char *direction_word(enum direction direction)
{
    return key_choice("geometry.direction", (int)direction);
}

struct form key_form(const struct key *key)
{
    struct form form = {""};
    if (key->kind->describe)
        return key->kind->describe(key);
    snprintf(form.text, sizeof form.text, "%s", key->kind->words);
    return form;
}

int key_shape_length(const struct key *key)
{
    int length = 1;
    for (const char *at = key->shape; *at; at++)
        length += *at == ',';
    return length;
}

const char *key_leaf(const struct key *key)
{
    const char *dot = strrchr(key->name, '.');
    return dot ? dot + 1 : key->name;
}

bool key_is_in(const struct key *key, const char *scope)
{
    const size_t length = strlen(scope);
    return strncmp(key->name, scope, length) == 0 && key_leaf(key) == key->name + length + (length > 0);
}
