add_library(fdk_report STATIC
    figure.c html.c levels.c plot.c report.c samples.c scan_section.c svg.c tables.c volume_section.c)
target_link_libraries(fdk_report PUBLIC fdk_recon)
