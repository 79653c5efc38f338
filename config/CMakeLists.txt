add_library(fdk_config STATIC
    config.c describe.c json_text.c json_value.c key_names.c keys.c members.c rules.c settings.c
    value_compound.c value_correction.c value_number.c value_plain.c)
target_link_libraries(fdk_config PUBLIC fdk_io PkgConfig::CJSON)
