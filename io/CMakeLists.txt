add_library(fdk_io STATIC
    file.c file_set.c numbering.c text_file.c)
target_link_libraries(fdk_io PUBLIC fdk_core PRIVATE TIFF::TIFF PNG::PNG)
