add_library(fdk_config STATIC
    config.c describe.c draft.c charset.c json_text.c json_value.c key_names.c keys.c members.c resolved.c rules.c
    schema.c schema_rules.c settings.c upgrade.c
    value_compound.c value_correction.c value_number.c value_output.c value_plain.c value_views.c
    scanner/box.c scanner/fill.c scanner/folder.c scanner/import.c scanner/ini.c scanner/listing.c
    scanner/revisions.c scanner/rigid.c scanner/search.c scanner/sections.c scanner/views.c scanner/words.c scanner/xml.c
    scanner/nikon.c scanner/phoenix.c scanner/plastimatch.c scanner/rtk.c scanner/rx_solutions.c scanner/skyscan.c)
target_link_libraries(fdk_config PUBLIC fdk_io PkgConfig::CJSON PRIVATE EXPAT::EXPAT)
