add_library(fdk_report STATIC figure.c html.c plot.c svg.c)
target_link_libraries(fdk_report PUBLIC fdk_recon)
