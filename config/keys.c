#include "config/keys.h"

#include "config/values/value.h"

#include <math.h>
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
#define LIMIT(figure) MEMBER(validation.limits[figure]), POSITIVE, .default_words = "suits the scan"

enum { LONGEST_SIDE = 262144, MOST_SLICES = 4194304, MOST_MIB = 1000000000 };

/* Words are listed in the order of their enum. The formatter would put each field on a line of its own. */
/* clang-format off */
const struct key config_keys[] = {
    {"scanner", &kind_path, MEMBER(scanner_path), .role = ROLE_THIS_RUN_ONLY,
     .help = "The path of a scanner's own file. It fills in the keys that are absent or null."},

    {"projections", &kind_section,
     .help = "The images, and how to turn them into line integrals."},
    {"projections.files", &kind_files, AT(projections.files), .need = NEED_ALWAYS,
     .help = "The views. Matches of a pattern or folder are sorted by the numbers in their names; a list is "
             "taken in its own order; a single file gives all its pages."},
    {"projections.flats", &kind_field, AT(projections.flats), POSITIVE, CHOICES("auto"),
     .default_json = "\"auto\"",
     .help = "The beam without the sample: images to average, one level for every pixel, or a level measured "
             "from the air in the views."},
    {"projections.darks", &kind_field, AT(projections.darks), ANY, .default_json = "0",
     .help = "The detector without the beam: images to average, or one level for every pixel."},
    {"projections.values", &kind_word, MEMBER(projections.values),
     CHOICES("intensity", "transmission", "attenuation"), .default_json = "\"intensity\"",
     .help = "What the pixels hold: raw counts, the fraction of the beam that passed, or line integrals. Only "
             "raw counts take flats and darks."},
    {"projections.allow_gaps", &kind_switch, MEMBER(projections.allow_gaps), .default_json = "false",
     .role = ROLE_INCIDENTAL,
     .help = "Go on although numbers are missing from the series of file names."},
    {"projections.count", &kind_whole, MEMBER(projections.count), BETWEEN(1, MOST_VIEWS),
     .need = NEED_TO_COUNT_VIEWS, .default_words = "as many as are found", .role = ROLE_INCIDENTAL,
     .help = "How many views the scan has, before `every` thins them. A simulation and `--watch` need it unless the angles "
             "or poses are listed."},
    {"projections.rotate_deg", &kind_whole_choice, MEMBER(projections.rotate_deg),
     CHOICES("0", "90", "180", "270"), .default_json = "0",
     .help = "Turns each image counter-clockwise, as a viewer shows it, so that the axis stands upright."},
    {"projections.flip_columns", &kind_switch, MEMBER(projections.flip_columns), .default_json = "false",
     .help = "Swaps left and right in the turned image."},
    {"projections.flip_rows", &kind_switch, MEMBER(projections.flip_rows), .default_json = "false",
     .help = "Swaps top and bottom in the turned image."},
    {"projections.crop", &kind_wholes, MEMBER(projections.crop), BETWEEN(0, LONGEST_SIDE),
     .shape = "[left, top, right, bottom]", .default_json = "[0, 0, 0, 0]",
     .help = "Unbinned pixels to cut from each edge of the turned and flipped image."},
    {"projections.bin", &kind_whole, MEMBER(projections.bin), BETWEEN(1, LONGEST_SIDE), .default_json = "1",
     .help = "Merges squares of this many pixels a side into their mean."},
    {"projections.every", &kind_whole, MEMBER(projections.every), BETWEEN(1, MOST_VIEWS), .default_json = "1",
     .help = "Keeps one view in this many."},
    {"projections.raw", &kind_section, FLAG(projections.has_raw), .default_words = "the files have headers",
     .help = "The layout of files that hold nothing but pixels."},
    {"projections.raw.size", &kind_wholes, MEMBER(projections.raw.size), BETWEEN(1, LONGEST_SIDE),
     .shape = "[columns, rows]", .need = NEED_IN_OBJECT,
     .help = "The size of each image, as stored. A file may hold any number of them."},
    {"projections.raw.type", &kind_word, MEMBER(projections.raw.type),
     CHOICES("uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"),
     .default_json = "\"uint16\"",
     .help = "The type of a pixel."},
    {"projections.raw.big_endian", &kind_switch, MEMBER(projections.raw.big_endian), .default_json = "false",
     .help = "Whether a pixel's most significant byte comes first."},
    {"projections.raw.header_bytes", &kind_whole, MEMBER(projections.raw.header_bytes), BETWEEN(0, INT32_MAX),
     .default_json = "0",
     .help = "How much to pass over at the start of each file."},

    {"geometry", &kind_section,
     .help = "The scanner. Pixels are those of the turned and flipped image, neither cropped nor binned."},
    {"geometry.source_to_axis_mm", &kind_number, MEMBER(geometry.scanner.source_to_axis_mm), POSITIVE,
     .need = NEED_WITHOUT_POSES, .rigid_only = true,
     .help = "From the focal spot to the rotation axis."},
    {"geometry.source_to_detector_mm", &kind_number, MEMBER(geometry.scanner.source_to_detector_mm), POSITIVE,
     .need = NEED_WITHOUT_POSES, .rigid_only = true,
     .help = "From the focal spot to the detector; no less than the distance to the axis."},
    {"geometry.pixel_mm", &kind_number_or_each, MEMBER(geometry.scanner.pixel_mm), POSITIVE,
     .shape = "[width, height]", .need = NEED_WITHOUT_VECTORS,
     .help = "The detector's own pixel pitch, not scaled to the axis."},
    {"geometry.angles_deg", &kind_angles, AT(geometry.angles), ANY,
     .need = NEED_WITHOUT_POSES, .rigid_only = true,
     .help = "The angle of each view. As angles rise, the sample turns clockwise seen from above."},
    {"geometry.angles_deg.start", &kind_number, MEMBER(geometry.angles.start_deg), ANY, .default_json = "0",
     .help = "The first view's angle."},
    {"geometry.angles_deg.step", &kind_number, MEMBER(geometry.angles.step_deg), NOT_ZERO,
     .help = "The turn from one view to the next. Give this or `range`."},
    {"geometry.angles_deg.range", &kind_number, MEMBER(geometry.angles.range_deg), NOT_ZERO,
     .help = "The turn over the whole scan, shared evenly among the views."},
    {"geometry.angles_deg.includes_end", &kind_switch, MEMBER(geometry.angles.includes_end),
     .default_json = "false",
     .help = "Whether the last view stands at `start` + `range`, or one step before it."},
    {"geometry.direction", &kind_word, MEMBER(geometry.direction), CHOICES("as-given", "reversed", "auto"),
     .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "\"as-given\"",
     .help = "Keeps the angles' sign, changes it, or lets the views decide."},
    {"geometry.axis_offset_px", &kind_number_or_auto, MEMBER(geometry.scanner.axis_offset_px), ANY,
     FLAG(geometry.axis_offset_origin), .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "0",
     .help = "How many columns right of the image's middle the axis appears, at the height of the source."},
    {"geometry.axis_tilt_deg", &kind_number_or_auto, MEMBER(geometry.scanner.axis_tilt_deg), BETWEEN(-45, 45),
     FLAG(geometry.axis_tilt_origin), .default_json = "\"auto\"", .rigid_only = true, .format_1_json = "0",
     .help = "How far the top of the axis leans to the right in the image."},
    {"geometry.row_offset_px", &kind_number_or_auto, MEMBER(geometry.scanner.row_offset_px), ANY,
     FLAG(geometry.row_offset_origin), .default_json = "0", .rigid_only = true,
     .help = "How many rows below the image's middle the source's plane meets the detector."},
    {"geometry.detector_yaw_deg", &kind_number, MEMBER(geometry.scanner.detector_yaw_deg), BETWEEN(-60, 60),
     .default_json = "0", .rigid_only = true,
     .help = "How far the detector's right edge is swung away from the source."},
    {"geometry.detector_pitch_deg", &kind_number, MEMBER(geometry.scanner.detector_pitch_deg), BETWEEN(-60, 60),
     .default_json = "0", .rigid_only = true,
     .help = "How far the detector's bottom edge is swung away from the source."},
    {"geometry.shifts_px", &kind_shifts, AT(geometry), ANY, FLAG(geometry.has_shifts), .rigid_only = true,
     .help = "How many columns to the right the detector had moved for each view, so that the axis appears "
             "that far to the left."},
    {"geometry.shift_factor", &kind_number_or_auto, MEMBER(geometry.shift_factor), ANY,
     FLAG(geometry.shift_origin), .default_json = "1", .rigid_only = true, .companion = "geometry.shifts_px",
     .help = "Multiplies the shifts. `\"auto\"` lets the views choose 1, -1, or 0 for images that the scanner "
             "has moved back itself."},
    {"geometry.vectors", &kind_vectors, AT(geometry), ANY, FLAG(geometry.has_vectors),
     .help = "Poses that replace the keys above, as in ASTRA's `cone_vec`: for each view, x, y and z in mm of "
             "the source, the detector's middle, the step to the next column and the step to the next row."},
    {"geometry.matrices", &kind_path, MEMBER(geometry.matrices_path),
     .help = "Poses that replace the keys above but `pixel_mm`: for each view, the three rows of a 3x4 matrix "
             "that takes a point in mm to its column and row."},

    {"corrections", &kind_section,
     .help = "Repairs to the views."},
    {"corrections.truncation", &kind_option, MEMBER(corrections.truncation.mode), .default_json = "true",
     .help = "Extends rows before filtering where the sample is wider than the detector."},
    {"corrections.truncation.diameter_mm", &kind_number, MEMBER(corrections.truncation.diameter_mm), POSITIVE,
     .default_words = "from each row's slope at the edge",
     .help = "The sample's width. Give it for a zoom scan of a sample much wider than the field of view."},
    {"corrections.bad_pixels", &kind_switch, MEMBER(corrections.bad_pixels), .default_json = "true",
     .help = "Fills dead, stuck and hot pixels, and samples that are not finite, from their neighbours."},
    {"corrections.zingers", &kind_option, MEMBER(corrections.zingers.mode), CHOICES("auto"),
     .default_json = "\"auto\"", .format_1_json = "false",
     .help = "Replaces the bright specks that stray photons leave in single views. `\"auto\"` does so only in "
             "a scan that has specks far above the air level."},
    {"corrections.zingers.sigmas", &kind_number, MEMBER(corrections.zingers.sigmas), BETWEEN(1, 1000),
     .default_json = "6",
     .help = "How far above the noise a speck must stand."},
    {"corrections.rings", &kind_option, MEMBER(corrections.rings.mode), .default_json = "false",
     .help = "Takes out the pattern of gains that all views share. It needs no flats."},
    {"corrections.rings.width_px", &kind_whole, MEMBER(corrections.rings.width_px), BETWEEN(1, 64),
     .default_json = "4",
     .help = "The widest stripe that is taken for a fault, in binned pixels."},
    {"corrections.flux", &kind_option, MEMBER(corrections.flux.mode), CHOICES("auto"),
     .default_json = "\"auto\"", .format_1_json = "false",
     .help = "Scales each view so that its air reads 0. `\"auto\"` does so only where the air shows that the "
             "source drifts, or that the flats had another exposure."},
    {"corrections.flux.air_px", &kind_wholes, MEMBER(corrections.flux.air_px), BETWEEN(0, LONGEST_SIDE),
     .shape = "[first column, first row, columns, rows]", FLAG(corrections.flux.has_air),
     .default_words = "found in the views",
     .help = "A patch that the sample never enters, in the turned and flipped image, neither cropped nor "
             "binned."},
    {"corrections.beam_hardening", &kind_polynomial, AT(corrections.beam_hardening), ANY,
     .help = "Turns each line integral p into c1 p + c2 p^2 + ... A Nikon file brings its own."},

    {"filter", &kind_section,
     .help = "The ramp filter."},
    {"filter.window", &kind_word, MEMBER(filter.window),
     CHOICES("ram-lak", "shepp-logan", "cosine", "hamming", "hann"), .default_json = "\"ram-lak\"",
     .help = "The first is the sharpest; the others trade detail for less noise."},
    {"filter.cutoff", &kind_number, MEMBER(filter.cutoff), POSITIVE_UP_TO(1), .default_json = "1",
     .help = "Where the window ends, with 1 for the Nyquist frequency."},
    {"filter.antialias", &kind_switch, MEMBER(filter.antialias), .default_json = "true", .format_1_json = "false",
     .help = "Makes a voxel that is larger than a pixel at the axis the mean over its extent, not the value at "
             "its centre."},

    {"volume", &kind_section,
     .help = "The voxels to compute. z runs up the axis, from the source's plane. A Nikon file brings its own "
             "defaults."},
    {"volume.voxel_mm", &kind_number_or_each, MEMBER(volume.grid.voxel_mm), POSITIVE, .shape = "[x, y, z]",
     FLAG(volume.has_voxel), .default_words = "a binned pixel's width at the axis",
     .help = "The spacing of the voxels."},
    {"volume.size", &kind_wholes, MEMBER(volume.grid.size),
     .range = {.low = 1, .high = LONGEST_SIDE, .last_high = MOST_SLICES}, .shape = "[x, y, z]",
     FLAG(volume.has_size), .default_words = "enough for the field of view",
     .help = "The number of voxels along each axis."},
    {"volume.center_mm", &kind_numbers, MEMBER(volume.grid.center_mm), ANY, .shape = "[x, y, z]",
     FLAG(volume.has_center), .default_words = "the origin; without `size`, the middle of the field of view",
     .help = "Where the middle of the volume lies."},
    {"volume.mask", &kind_switch, MEMBER(volume.mask), .default_json = "true",
     .help = "Writes 0 in the voxels that some view misses: beside the detector, above it or below it."},

    {"output", &kind_section,
     .help = "The result."},
    {"output.path", &kind_path, MEMBER(output.path), .need = NEED_TO_RECONSTRUCT, .role = ROLE_INCIDENTAL,
     .help = "Where the volume goes. The ending chooses the format; a final `/` means a folder of TIFF slices."},
    {"output.overwrite", &kind_switch, MEMBER(output.overwrite), .default_json = "false",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "Lets the result take the place of an earlier one."},
    {"output.type", &kind_word, MEMBER(output.encoding.type), CHOICES("float32", "uint16", "uint8", "int16"),
     .default_json = "\"float32\"",
     .help = "The type of a voxel."},
    {"output.range", &kind_range, AT(output.encoding.range), .default_json = "\"auto\"",
     .help = "The values that an integer type's 0 and its greatest number stand for. `\"auto\"` takes the "
             "extremes of a coarse pass, and moves each out by a quarter of their span."},
    {"output.water_per_mm", &kind_number, MEMBER(output.encoding.water_per_mm), BETWEEN(1e-12, 1e12),
     .default_words = "values are in 1/mm",
     .help = "Water's attenuation. With it, values and `range` are in Hounsfield units."},
    {"output.compress", &kind_switch, MEMBER(output.compress), .default_json = "false",
     .help = "Deflates the voxels, where the format allows a choice."},
    {"output.report", &kind_switch, MEMBER(output.report), .default_json = "true", .role = ROLE_INCIDENTAL,
     .help = "Writes an HTML page about the run beside the result."},

    {"compute", &kind_section,
     .help = "What the run may use."},
    {"compute.devices", &kind_devices, AT(compute.devices), BETWEEN(0, 1023), .default_json = "\"auto\"",
     .role = ROLE_INCIDENTAL,
     .help = "Each entry of a list is one worker, and may repeat. `\"auto\"` takes all GPUs, or the CPU if there "
             "is none."},
    {"compute.device_memory_mb", &kind_whole, MEMBER(compute.device_memory_mb), BETWEEN(1, MOST_MIB),
     .default_words = "the free memory", .role = ROLE_INCIDENTAL,
     .help = "The most MiB that one worker may take, on a GPU or on the CPU."},
    {"compute.host_memory_mb", &kind_whole, MEMBER(compute.host_memory_mb), BETWEEN(1, MOST_MIB),
     .default_words = "what the machine and the cgroup allow", .role = ROLE_INCIDENTAL,
     .help = "The most MiB of main memory that the process may take."},
    {"compute.threads", &kind_whole, MEMBER(compute.threads), BETWEEN(1, 1024),
     .default_words = "the cores that the process may use", .role = ROLE_INCIDENTAL,
     .help = "The most threads that compute at once."},
    {"compute.lanes", &kind_whole_choice, MEMBER(compute.lanes), CHOICES("1", "2", "4"), .default_json = "4",
     .role = ROLE_DECIDES_ROUNDING,
     .help = "The most samples packed in one texel. 1 is the plain float32 path."},
    {"compute.symmetry", &kind_word, MEMBER(compute.symmetry), CHOICES("auto", "exact", "near"),
     .default_json = "\"auto\"", .role = ROLE_DECIDES_ROUNDING,
     .help = "`\"near\"` fills more lanes: it may resample the detector upright, and misplace a sample by 0.1 px. "
             "`\"auto\"` allows that on a GPU, above 10^10 voxel updates."},
    {"compute.slabs", &kind_whole, MEMBER(compute.slabs), BETWEEN(1, MOST_SLICES),
     .default_words = "chosen by the planner", .role = ROLE_INCIDENTAL,
     .help = "Cuts the volume into at least this many equal slabs."},

    {"watch", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "How `--watch` waits for a scan."},
    {"watch.timeout_s", &kind_number, MEMBER(watch.timeout_s), POSITIVE, .default_json = "600",
     .help = "Gives up once no file has come or changed for so many seconds, before the first one too."},
    {"watch.settle_s", &kind_number, MEMBER(watch.settle_s), POSITIVE, .default_json = "2",
     .help = "How long a doubtful file must stay the same before it is used, and how long a pause ends the flats."},
    {"watch.flat_count", &kind_whole, MEMBER(watch.flat_count), BETWEEN(1, MOST_VIEWS),
     .default_words = "those that come before a pause",
     .help = "How many flats to wait for. Give it if some are taken before the scan and some after."},
    {"watch.dark_count", &kind_whole, MEMBER(watch.dark_count), BETWEEN(1, MOST_VIEWS),
     .default_words = "those that come before a pause",
     .help = "Likewise for the darks."},

    {"simulation", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "The scan that `fdkrecon simulate` makes."},
    {"simulation.detector", &kind_wholes, MEMBER(simulation.detector), BETWEEN(1, LONGEST_SIDE),
     .shape = "[columns, rows]", .need = NEED_TO_SIMULATE,
     .help = "The size of the images."},
    {"simulation.photons", &kind_number, MEMBER(simulation.photons), POSITIVE, .default_words = "no noise",
     .help = "Adds Poisson noise, for this many photons in a pixel that sees only air."},
    {"simulation.seed", &kind_whole, MEMBER(simulation.seed), BETWEEN(0, INT32_MAX), .default_json = "0",
     .help = "The same seed gives the same noise."},
    {"simulation.truth", &kind_path, MEMBER(simulation.truth_path), .role = ROLE_THIS_RUN_ONLY,
     .help = "Where `simulate` also writes the true volume, in any format that `output.path` takes."},
    {"simulation.field_mm", &kind_numbers, MEMBER(simulation.field_mm), ANY, .shape = "[radius, bottom, top]",
     FLAG(simulation.has_field), .default_words = "the field of view",
     .help = "The cylinder about the axis that a built-in phantom is scaled to."},
    {"simulation.phantom", &kind_phantom, AT(simulation.phantom), .default_json = "\"shepp-logan\"",
     .help = "The sample. Each shape is an object with the keys below; attenuations add where they overlap."},
    {"simulation.phantom.shape", &kind_word, MEMBER_OF(struct shape, kind), CHOICES("ellipsoid", "cylinder"),
     .default_json = "\"ellipsoid\"",
     .help = "A cylinder stands along z."},
    {"simulation.phantom.center_mm", &kind_numbers, MEMBER_OF(struct shape, center_mm), ANY,
     .shape = "[x, y, z]", .default_json = "[0, 0, 0]",
     .help = "Where its middle lies."},
    {"simulation.phantom.radii_mm", &kind_number_or_each, MEMBER_OF(struct shape, radii_mm), POSITIVE,
     .shape = "[x, y, z]", .need = NEED_IN_OBJECT,
     .help = "Its half-axes; one number makes a ball. A cylinder's z is half its height."},
    {"simulation.phantom.turn_deg", &kind_number, MEMBER_OF(struct shape, turn_deg), ANY,
     .default_json = "0",
     .help = "Its turn about z, counter-clockwise seen from above."},
    {"simulation.phantom.attenuation_per_mm", &kind_number, MEMBER_OF(struct shape, attenuation_per_mm), ANY,
     .need = NEED_IN_OBJECT,
     .help = "What it adds; a negative value hollows out another."},

    {"validation", &kind_section, .role = ROLE_INCIDENTAL,
     .help = "The limits of `fdkrecon validate`. [Validation](validation.md) defines the figures."},
    {"validation.rms_error_percent", &kind_number, LIMIT(FIGURE_RMS_ERROR),
     .help = "The most RMS error, over the RMS of the truth."},
    {"validation.flat_error_percent", &kind_number, LIMIT(FIGURE_FLAT_ERROR),
     .help = "The most RMS error away from edges, over the strongest contrast."},
    {"validation.insert_error_percent", &kind_number, LIMIT(FIGURE_INSERT_ERROR),
     .help = "The most error of the mean inside any shape."},
    {"validation.uniformity_percent", &kind_number, LIMIT(FIGURE_UNIFORMITY),
     .help = "The most spread between the middle and the four sides of the main material."},
    {"validation.noise_percent", &kind_number, LIMIT(FIGURE_NOISE),
     .help = "The most standard deviation in the main material."},
    {"validation.mtf_50_per_mm", &kind_number, LIMIT(FIGURE_MTF_50),
     .help = "The least frequency, in cycles a mm, at which the MTF falls to 50%."},
    {"validation.mtf_10_per_mm", &kind_number, LIMIT(FIGURE_MTF_10),
     .help = "The same for 10%."},
    {"validation.edge_shift_px", &kind_number, LIMIT(FIGURE_EDGE_SHIFT),
     .help = "How far edges may lie outside or inside their place, in binned pixels at the axis."},
    {"validation.marker_error_px", &kind_number, LIMIT(FIGURE_MARKER_ERROR),
     .help = "How far any marker may lie from its place, in the same pixels."},
    {"validation.cone_falloff_percent", &kind_number, LIMIT(FIGURE_CONE_FALLOFF),
     .help = "The most error of the mean at any cone angle."},
    {"validation.scratch", &kind_path, MEMBER(validation.scratch_path), .default_words = "the output's folder",
     .role = ROLE_THIS_RUN_ONLY,
     .help = "An existing folder that holds the simulated scan while the command runs."},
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
