/* The verdict on an explanation, and the two families that must be judged before the projections can be read
 * as line integrals. */
#include "fit/explain.h"

#include "config/json_value.h"
#include "correct/survey.h"
#include "io/image/image.h"
#include "scan/poses.h"

#include <stdlib.h>

void explanation_begin(struct explanation *explanation, enum finding finding, const char *format, ...)
{
    *explanation = (struct explanation){.finding = finding};
    FORMAT_ARGUMENTS(explanation->symptom, sizeof explanation->symptom, format);
}

void explanation_add(struct explanation *explanation, const char *key, const char *format, ...)
{
    struct setting *setting = &explanation->settings[explanation->setting_count++];
    setting->key = key;
    FORMAT_ARGUMENTS(setting->value, sizeof setting->value, format);
}

bool explain_is_typed(const struct config *config, const char *key)
{
    const cJSON *value = json_find(config->document, key);
    return value && !cJSON_IsNull(value) && !json_is_word(value, "auto");
}

bool explanation_is_adoptable(const struct explanation *explanation, const struct config *config)
{
    for (int i = 0; i < explanation->setting_count; i++)
        if (explain_is_typed(config, explanation->settings[i].key))
            return false;
    return explanation->setting_count > 0 && !explanation->advice;
}

bool explanation_judge(const struct explanation *explanation, const struct config *config, bool is_adopted,
                       const struct observer *observer, struct error *error)
{
    if (!explanation_is_found(explanation))
        return true;
    char text[1000] = "";
    text_append(text, sizeof text, "%s;", explanation->symptom);
    for (int i = 0; i < explanation->setting_count; i++) {
        const struct setting *setting = &explanation->settings[i];
        const char *quote = setting->value[0] == '[' || setting->value[0] == '{' ? "'" : "";
        if (is_adopted)
            text_append(text, sizeof text, " %s %s = %s", i ? "and" : "using", setting->key, setting->value);
        else
            text_append(text, sizeof text, "%s --set %s%s=%s%s", i ? "" : " use", quote, setting->key,
                        setting->value, quote);
    }
    if (explanation->advice)
        text_append(text, sizeof text, "%s %s", explanation->setting_count ? "," : "", explanation->advice);
    if (is_adopted)
        finding_repair(observer, explanation->finding, "%s", text);
    else if (explanation->is_slight)
        finding_warn(observer, explanation->finding, "%s", text);
    else
        return finding_refuse(observer, config->accept, explanation->finding, error, "%s", text);
    return true;
}

/* A scrambled image cannot be calibrated, so the layouts are compared by the roughness of one image. */
static bool explain_raw_layout(const struct config *config, const struct image_page *page,
                               struct explanation *explanation, struct error *error)
{
    const struct raw_layout *layout = &config->projections.raw;
    enum raw_mismatch mismatch = RAW_PLAUSIBLE;
    if (!raw_find_mismatch(page->path, layout, &mismatch, error))
        return false;
    if (mismatch == RAW_PLAUSIBLE)
        return true;
    static const char *const HOW[] = {[RAW_OTHER_BYTE_ORDER] = "in the other byte order",
                                      [RAW_WIDER_TYPE] = "if two pixels are taken for one",
                                      [RAW_SIDES_EXCHANGED] = "with columns and rows exchanged"};
    explanation_begin(explanation, FINDING_WRONG_LAYOUT, "%s looks scrambled, and is far smoother %s",
                      page->path, HOW[mismatch]);
    if (mismatch == RAW_OTHER_BYTE_ORDER)
        explanation_add(explanation, "projections.raw.big_endian", "%s",
                        layout->big_endian ? "false" : "true");
    else if (mismatch == RAW_SIDES_EXCHANGED)
        explanation_add(explanation, "projections.raw.size", "[%d, %d]", layout->size[1], layout->size[0]);
    else
        explanation->advice = "set projections.raw.type to a type that is twice as wide";
    return true;
}

/* Whether the geometry can describe a scan of so many projections. */
static bool suits_count(const struct geometry_config *geometry, const struct source *images, int count)
{
    struct pose *poses = NULL;
    struct error ignored;
    const bool suits = geometry_poses(geometry, &count, images->columns, images->rows, &poses, &ignored);
    free(poses);
    return suits;
}

bool explain_files(const struct config *config, const struct scan *scan, struct explanation *explanation,
                   struct error *error)
{
    const struct source *images = &scan->projections;
    const struct image_page *page = scan->has_files ? scan->files->projections.list.pages : NULL;
    *explanation = (struct explanation){0};
    if (page && image_is_raw(page) && !explain_raw_layout(config, page, explanation, error))
        return false;
    if (scan_is_growing(scan) && !explanation->advice)
        explanation->advice = "and start again";
    if (explanation_is_found(explanation) || config->projections.order == IMAGES_ARE_SINOGRAMS ||
        (images->count > 1 && angles_are_even(&config->geometry.angles)) ||
        suits_count(&config->geometry, images, images->count) ||
        !suits_count(&config->geometry, images, images->rows))
        return true;
    /* The run cannot go on, so this is no finding that could be accepted. */
    return REFUSE(
        error,
        "%s: there %s %d image%s of %d rows, and the geometry needs %s; if each row is one projection, "
        "the images are sinograms: use --set projections.order=sinograms",
        scan_view_name(scan, 0), images->count == 1 ? "is only" : "are", images->count,
        images->count == 1 ? "" : "s", images->rows,
        angles_are_even(&config->geometry.angles) ? "projections from many angles"
                                                  : text_short("%d projections", images->rows).text);
}

/* The logarithm of a weak absorber is nearly linear, and a sign changes no residual. So the kinds of values
 * are told apart by where the air lies among them, as the survey has measured. */
void explain_values(const struct config *config, const struct calibration *calibration,
                    struct explanation *explanation)
{
    const struct projections_config *stated = &config->projections;
    const double top = values_top_of_range(calibration->greatest_sample);
    *explanation = (struct explanation){0};
    switch (calibration->apparent_values) {
    case APPARENT_AS_STATED:
        return;
    case APPARENT_LINE_INTEGRALS:
        explanation_begin(
            explanation, FINDING_WRONG_VALUES,
            "the projections are 0 in the air and rise in the sample, so they are line integrals "
            "already");
        explanation_add(explanation, "projections.values", "attenuation");
        if (calibration->greatest_sample > MOST_LINE_INTEGRAL)
            explanation->advice = "or projections.negative_of if they are inverted counts";
        else if (stated->flats.kind != FIELD_AUTO || explain_is_typed(config, "projections.darks"))
            explanation->advice = "without flats or darks";
        return;
    case APPARENT_LIKE_LINE_INTEGRALS:
        explanation_begin(explanation, FINDING_WRONG_VALUES,
                          "the projections are small numbers that are highest in the middle, so they look "
                          "like line integrals already");
        explanation_add(explanation, "projections.values", "attenuation");
        explanation->advice = "or give projections.flats if the sample is hollow and fills the detector";
        return;
    case APPARENT_NEGATIVES:
        explanation_begin(explanation, FINDING_WRONG_VALUES,
                          "the air in the projections is dark but not 0, and the sample is bright, so they "
                          "look like negatives, such as %.0f minus the counts",
                          top);
        explanation_add(explanation, "projections.negative_of", "%.0f", top);
        if (stated->values != VALUES_INTENSITY)
            explanation_add(explanation, "projections.values", "intensity");
        explanation->advice = "if that is how they were inverted; if not, give flat fields of this beam";
        return;
    case APPARENT_COUNTS:
        explanation_begin(explanation, FINDING_WRONG_VALUES,
                          "the projections are darker in the sample than beside it, and reach %.5g, so they "
                          "are raw counts",
                          calibration->greatest_sample);
        explanation_add(explanation, "projections.values", "intensity");
        return;
    case APPARENT_TRANSMISSIONS:
        explanation_begin(explanation, FINDING_WRONG_VALUES,
                          "the projections are 1 in the air and fall in the sample, so they are not line "
                          "integrals yet");
        explanation_add(explanation, "projections.values", "transmission");
        return;
    }
}
