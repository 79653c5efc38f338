target_sources(fdk_recon PRIVATE air.c axis_line.c bad_pixels.c calibration.c fields.c flux.c flux_auto.c image_pass.c odd_images.c
    pattern.c pattern_columns.c pattern_pixels.c rings.c shells.c smoother.c stripes.c stuck_pixels.c
    survey.c survey_air.c survey_edges.c survey_inversion.c survey_saturation.c view_levels.c wires.c zingers.c)
