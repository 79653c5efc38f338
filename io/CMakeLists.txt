add_library(fdk_io STATIC
    file.c file_set.c image.c metaimage_header.c number_table.c numbering.c picture.c png_reader.c result_place.c series.c text_file.c text_table.c
    tiff_decode.c tiff_index.c tiff_source.c tiff_stack.c volume.c volume_tiff.c)
target_link_libraries(fdk_io PUBLIC fdk_core PRIVATE TIFF::TIFF PNG::PNG)
