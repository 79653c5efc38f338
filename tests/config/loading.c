#include "tests/config/loading.h"

#include <cJSON.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool load(const char *json, const char *settings, enum config_purpose purpose, struct config *config,
          struct error *error)
{
    mkdir("job", 0777);
    write_text("job/scan.json", with_quotes(json).text);
    struct path joined = with_quotes(settings ? settings : "");
    const char *list[32];
    int count = 0;
    for (char *rest = settings ? joined.text : NULL; rest && count < COUNT_OF(list);)
        list[count++] = strsep(&rest, ";");
    return config_load("job/scan.json", list, count, purpose, config, error);
}

struct config loaded(const char *json, const char *settings)
{
    struct config config;
    struct error error;
    assert_ok(load(json, settings, PURPOSE_RECONSTRUCT, &config, &error), &error);
    return config;
}

void expect_refusal(const char *json, const char *settings, enum config_purpose purpose, const char *words)
{
    struct config config;
    struct error error;
    const bool ok = load(json, settings, purpose, &config, &error);
    config_free(&config);
    require(!ok, "accepted %s with %s", json, settings ? settings : "no settings");
    assert_error(ok, &error, ERROR_REFUSED, with_quotes(words).text);
}

struct path printed(const struct config *config, const char *section)
{
    struct path result;
    cJSON *json = config_section_to_json(config, section);
    require(json && cJSON_PrintPreallocated(json, result.text, sizeof result.text, false), "cannot print %s",
            section);
    cJSON_Delete(json);
    return result;
}
