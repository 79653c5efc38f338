add_library(fdk_io STATIC
    companions.c file.c file_kind.c file_set.c file_stamp.c image.c metaimage_header.c metaimage_reader.c number_table.c numbering.c
    pfm_reader.c picture.c pixel_array.c png_reader.c raw_doubt.c raw_reader.c result_companion.c result_place.c series.c stored_type.c
    text_file.c text_table.c tiff_decode.c tiff_index.c tiff_inflate.c tiff_source.c tiff_stack.c volume.c volume_tiff.c zlib_index.c
    decimal_comma.c deflate.c shared_output.c slice_slots.c volume_images.c volume_metaimage.c volume_nifti.c volume_notes.c
    volume_nrrd.c volume_reader.c volume_vgi.c volume_zarr.c voxel_array_read.c voxel_array_write.c zarr_metadata.c
    display_range.c journal.c result_pair.c result_walk.c run_lease.c run_lock.c volume_writer.c wildcards.c zarr_reader.c)
target_link_libraries(fdk_io PUBLIC fdk_core PRIVATE TIFF::TIFF PNG::PNG ZLIB::ZLIB PkgConfig::CJSON)
if(LIBDEFLATE_FOUND)
    target_link_libraries(fdk_io PRIVATE PkgConfig::LIBDEFLATE)
    set_source_files_properties(tiff_inflate.c PROPERTIES COMPILE_DEFINITIONS FDK_LIBDEFLATE)
endif()
