#include "job/explain.h"

#include "config/json_value.h"
#include "job/repairs.h"

bool job_apply_explanation(struct job *job, const struct explanation *explanation, bool adopts,
                           struct error *error)
{
    bool ok = explanation_judge(explanation, &job->config, adopts, job->observer, error);
    for (int i = 0; ok && adopts && i < explanation->setting_count; i++) {
        const struct setting *setting = &explanation->settings[i];
        cJSON *value = cJSON_Parse(setting->value);
        ok = job_change_key(job, setting->key, value ? value : cJSON_CreateString(setting->value), error);
    }
    return ok;
}

bool job_explain_files(struct job *job, struct error *error)
{
    struct explanation explanation;
    return explain_files(&job->config, &job->scan, &explanation, error) &&
           job_apply_explanation(job, &explanation, explanation_is_adoptable(&explanation, &job->config),
                                 error);
}
