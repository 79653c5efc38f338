/* The report's tables: geometry, corrections, input, output, times and devices. */
#include "report/sections.h"

#include "config/keys.h"

static void begin_section(struct html *html, const char *heading)
{
    html_markup(html, "<section>");
    html_heading(html, "%s", heading);
    html_begin_table(html, NULL, 0);
}

static void end_section(struct html *html)
{
    html_end_table(html);
    html_markup(html, "</section>\n");
}

static const char *origin_words(enum origin origin, bool is_undecided)
{
    if (origin == ORIGIN_GIVEN)
        return "given";
    return is_undecided ? "\"auto\", but not found" : "\"auto\"";
}

static void write_scanner(struct html *html, const struct geometry_config *given,
                          const struct geometry_config *used)
{
    const struct scanner *scanner = &used->scanner;
    if (used->beam != BEAM_PARALLEL) {
        html_fact(html, "Source to axis", "%g mm", scanner->source_to_axis_mm);
        html_fact(html, "Source to detector", "%g mm", scanner->source_to_detector_mm);
    }
    html_fact(html, "Pixel pitch", "%g x %g mm", scanner->pixel_mm[0], scanner->pixel_mm[1]);
    html_fact(html, "Centre of rotation", "%g px (%s)", scanner->axis_offset_px,
              origin_words(given->axis_offset_origin, used->undecided.axis_offset));
    html_fact(html, "Axis tilt", "%g\u00B0 (%s)", scanner->axis_tilt_deg,
              origin_words(given->axis_tilt_origin, used->undecided.axis_tilt));
    const char *direction = direction_word(used->direction);
    if (given->direction == DIRECTION_AUTO)
        html_fact(html, "Direction", "%s (%s)", direction,
                  origin_words(ORIGIN_AUTO, used->undecided.direction));
    else
        html_fact(html, "Direction", "%s", direction);
    if (given->row_offset_origin == ORIGIN_AUTO)
        html_fact(html, "Row offset", "%g px (%s)", scanner->row_offset_px,
                  origin_words(ORIGIN_AUTO, used->undecided.row_offset));
    else if (scanner->row_offset_px != 0)
        html_fact(html, "Row offset", "%g px", scanner->row_offset_px);
    if (scanner->detector_yaw_deg != 0 || scanner->detector_pitch_deg != 0)
        html_fact(html, "Detector yaw, pitch", "%g\u00B0, %g\u00B0", scanner->detector_yaw_deg,
                  scanner->detector_pitch_deg);
    if (used->shifts_px)
        html_fact(html, "Shift factor", "%g (%s)", used->shift_factor,
                  origin_words(given->shift_origin, used->undecided.shift_factor));
}

static void write_geometry(struct html *html, const struct config *given, const struct job *job)
{
    const struct geometry_config *geometry = &job->config.geometry;
    const struct orbit *orbit = &job->problem.orbit;
    char kind[256];
    job_describe_scan(job, kind, sizeof kind);
    begin_section(html, "Geometry");
    html_fact(html, "Scan type", "%s", kind);
    html_fact(html, "Angular step", "%.5g\u00B0", to_degrees(orbit->step_rad));
    if (geometry_has_poses(geometry)) {
        const char *path = geometry->matrices.path ? geometry->matrices.path : geometry->vectors.path;
        html_fact(html, "Poses", "%s", path ? path : "listed in the config");
        html_fact(html, "Source to axis", "%g mm", orbit->radius_mm);
    } else {
        write_scanner(html, &given->geometry, geometry);
    }
    html_fact(html, "Magnification", "%.5g", orbit->magnification);
    html_fact(html, "Field of view", "%.4g mm across, z from %.4g to %.4g mm", 2 * orbit->field.radius_mm,
              orbit->field.bottom_mm, orbit->field.top_mm);
    end_section(html);
}

static void write_field(struct html *html, const char *name, const struct field_config *field,
                        const struct source *images)
{
    if (field->kind == FIELD_IMAGES)
        html_fact(html, name, "%d image%s", images->count, images->count == 1 ? "" : "s");
    else if (field->kind == FIELD_LEVEL)
        html_fact(html, name, "a level of %g", field->level);
    else
        html_fact(html, name, "measured from air (\"auto\")");
}

static void write_input(struct html *html, const struct job *job)
{
    const struct projections_config *config = &job->config.projections;
    const struct scan *scan = &job->scan;
    begin_section(html, "Input");
    if (job->config.scanner_path)
        html_fact(html, "Scanner file", "%s", job->config.scanner_path);
    html_fact(html, "First file", "%s", scan_view_name(scan, 0));
    html_fact(html, "Projections", "%d of %d x %d pixels", scan->view_count, scan->transform.columns,
              scan->transform.rows);
    html_fact(html, "Values", "%s, as %s", key_choice("projections.values", (int)config->values),
              scan->projections.stored_type);
    if (config->values == VALUES_INTENSITY) {
        write_field(html, "Flat field", &config->flats, &scan->flats);
        write_field(html, "Dark field", &config->darks, &scan->darks);
    }
    if (config->rotate_deg)
        html_fact(html, "Rotated", "%d\u00B0", config->rotate_deg);
    if (config->flip_columns || config->flip_rows)
        html_fact(html, "Flipped", "%s",
                  !config->flip_rows     ? "columns"
                  : config->flip_columns ? "columns and rows"
                                         : "rows");
    const int *crop = config->crop;
    if (crop[0] || crop[1] || crop[2] || crop[3])
        html_fact(html, "Cropped", "left %d, top %d, right %d, bottom %d", crop[0], crop[1], crop[2],
                  crop[3]);
    if (config->bin > 1)
        html_fact(html, "Binned", "%d x %d", config->bin, config->bin);
    if (config->every > 1)
        html_fact(html, "Subsampled", "one projection in %d", config->every);
    end_section(html);
}

static void write_correction(struct html *html, const char *name, bool is_on, const char *finding)
{
    html_fact(html, name, "%s", is_on ? finding : "off");
}

static struct short_text describe_zingers(const struct pixel_repair *repair,
                                          const struct slab_counters *counters)
{
    if (repair->above_air_margin > 0)
        return text_short("%llu replaced (at least %.0f%% brighter than air)", counters->counts[PIXEL_ZINGER],
                          100 * expm1f(repair->above_air_margin));
    return repair->removes_zingers ? text_short("%llu replaced", counters->counts[PIXEL_ZINGER])
                                   : text_short("not checked, because the air level is unknown");
}

static struct short_text describe_flux(const struct calibration *calibration)
{
    const struct correction_findings *found = &calibration->findings;
    if (!calibration->flux)
        return text_short("%s",
                          found->has_air ? "not needed" : "not applied, because no region is certainly air");
    return found->flux_drift > 0 ? text_short("a drift of %.3g%% corrected", 100 * found->flux_drift)
                                 : text_short("rescaled, because air was at %.3g%% of the flat field",
                                              100 * found->air_levels[0]);
}

static void write_corrections(struct html *html, const struct job *job, const struct slab_counters *counters)
{
    const struct corrections_config *config = &job->config.corrections;
    const struct calibration *calibration = &job->calibration;
    const struct correction_findings *found = &calibration->findings;
    const int *extensions = job->parameters.row.extension_columns;
    char terms[256] = "";
    for (int i = 0; i < config->beam_hardening.count; i++)
        text_append(terms, sizeof terms, "%s%g", i ? ", " : "coefficients ",
                    config->beam_hardening.coefficients[i]);
    begin_section(html, "Corrections");
    if (found->odd_flats || found->odd_darks)
        html_fact(html, "Outlier images", "%d of the flats and %d of the darks left out", found->odd_flats,
                  found->odd_darks);
    write_correction(html, "Defective pixels", config->bad_pixels,
                     text_short("%llu on the detector", (unsigned long long)found->bad_pixels).text);
    html_fact(html, "In single projections", "%llu pixels interpolated, %llu clamped",
              counters->counts[PIXEL_FILLED], counters->counts[PIXEL_CLAMPED]);
    write_correction(html, "Zingers", config->zingers.mode != CORRECTION_OFF,
                     describe_zingers(&calibration->row.repair, counters).text);
    write_correction(html, "Ring artefacts", config->rings.mode == CORRECTION_ON,
                     text_short("a pattern of %.2g%% RMS removed", 100 * found->ring_strength).text);
    write_correction(html, "Flux", config->flux.mode != CORRECTION_OFF, describe_flux(calibration).text);
    write_correction(html, "Truncation", config->truncation.mode == CORRECTION_ON,
                     extensions[0] && extensions[1] ? "rows extended at both ends"
                     : extensions[0]                ? "rows extended before the first column"
                     : extensions[1]                ? "rows extended past the last column"
                                                    : "not needed");
    write_correction(html, "Beam hardening", config->beam_hardening.count, terms);
    for (int i = 0; i < calibration->step_count; i++)
        html_fact(html, "Also applied", "%s", calibration->steps[i].name);
    end_section(html);
}

static void write_output(struct html *html, const struct config *given, const struct job *job,
                         const struct slab_counters *counters)
{
    const struct grid *grid = &job->parameters.grid;
    const struct encoding *encoding = &job->config.output.encoding;
    begin_section(html, "Output");
    html_fact(html, "Size", "%d x %d x %d voxels", grid->size[0], grid->size[1], grid->size[2]);
    html_fact(html, "Voxel size", "%g x %g x %g mm", grid->voxel_mm[0], grid->voxel_mm[1], grid->voxel_mm[2]);
    html_fact(html, "Centre", "(%g, %g, %g) mm", grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]);
    html_fact(html, "Mask", "%s", job->config.volume.mask ? "the field of view" : "off");
    html_fact(html, "Method", "%s", key_choice("method.name", job->config.method));
    html_fact(html, "Filter", "%s, cut off at %g of Nyquist",
              key_choice("filter.window", (int)job->config.filter.window), job->config.filter.cutoff);
    html_fact(html, "Type", "%s, in %s", key_choice("output.type", (int)encoding->type),
              encoding_unit(encoding));
    if (encoding->water_per_mm > 0)
        html_fact(html, "Water", "%g /mm", encoding->water_per_mm);
    if (encoding->type != VOXEL_FLOAT32) {
        html_fact(html, "Range", "%g to %g (%s)", encoding->range[0], encoding->range[1],
                  encoding_has_range(&given->output.encoding) ? "given" : "\"auto\"");
        html_fact(html, "Clipped", "%llu voxels below the range, %llu above", counters->clipped[0],
                  counters->clipped[1]);
    }
    end_section(html);
}

static void write_stage(struct html *html, const char *name, double seconds, double total_seconds)
{
    const double share = total_seconds > 0 && seconds < total_seconds ? seconds / total_seconds : 1;
    html_markup(html,
                "<tr><td>%s</td><td>%s</td><td><div class=\"bar\" style=\"width:%.0fpx\"></div></td></tr>\n",
                name, text_duration(seconds).text, 1 + 120 * share);
}

static void write_times(struct html *html, const struct report_facts *facts)
{
    const struct pipeline_report *stages = facts->stages;
    begin_section(html, "Time");
    write_stage(html, "Total", facts->total_seconds, facts->total_seconds);
    write_stage(html, "Prepare", facts->prepare_seconds, facts->total_seconds);
    write_stage(html, "Read", stages->read_seconds, facts->total_seconds);
    write_stage(html, "Filter", stages->filter_seconds, facts->total_seconds);
    write_stage(html, "Backproject", stages->backproject_seconds, facts->total_seconds);
    write_stage(html, "Write", stages->write_seconds, facts->total_seconds);
    html_end_table(html);
    html_paragraph(html, "The last four stages run in parallel.");
    html_markup(html, "</section>\n");
}

static void write_ranks(struct html *html, const struct run *run)
{
    for (int rank = 0; rank < run->cluster->size; rank++) {
        const struct rank_report *report = &run->ranks[rank];
        char label[32] = "";
        text_append(label, sizeof label, "MPI rank %d", rank);
        for (int i = 0; i < report->worker_count; i++)
            html_fact(html, label, "%s on %s: %d slices", report->workers[i].name, report->host,
                      report->run.worker_slices[i]);
    }
}

static void write_computer(struct html *html, const struct job *job, const struct report_facts *facts)
{
    const struct pipeline_report *stages = facts->stages;
    begin_section(html, "Run");
    html_fact(html, "Program", "%s", facts->version);
    const struct run *run = facts->run;
    const bool has_ranks = run && run->cluster->size > 1;
    if (run && run->resumed_slices)
        html_fact(html, "Earlier runs", "%d slices", run->resumed_slices);
    if (has_ranks)
        write_ranks(html, run);
    for (int i = 0; !has_ranks && i < job->resources.devices.count; i++)
        html_fact(html, job->resources.devices.entries[i].label, "%s: %d slices",
                  job->resources.devices.entries[i].info.name, stages->worker_slices[i]);
    html_fact(html, "Slabs", "%d", stages->slab_count);
    html_fact(html, "Threads", "%d", pool_threads(job->resources.pool));
    html_fact(html, "Bytes read", "%s", text_bytes(stages->bytes_read).text);
    if (stages->backproject_seconds > 0)
        html_fact(html, "Backprojection", "%.4g billion voxel updates per second",
                  pipeline_report_gups(stages));
    end_section(html);
}

void tables_write(struct html *html, const struct config *given, const struct job *job,
                  const struct report_facts *facts)
{
    html_begin_gallery(html);
    write_geometry(html, given, job);
    write_corrections(html, job, &facts->stages->counters);
    write_input(html, job);
    write_output(html, given, job, &facts->stages->counters);
    write_times(html, facts);
    write_computer(html, job, facts);
    html_end_gallery(html);
}
