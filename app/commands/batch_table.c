#include "app/commands/batch_table.h"

#include "api/summary.h"

#include <stdlib.h>
#include <string.h>

static const char *const STATUS_NAMES[] = {"done", "skipped", "failed", "stopped"};

enum { WIDEST_NAME = 60 };

cJSON *batch_record(const struct scan_outcome *outcome, struct console *scan_console)
{
    cJSON *record = json_with_number(cJSON_CreateObject(), "number", outcome->number);
    record = json_with(record, "config", cJSON_CreateString(outcome->config));
    record = json_with(record, "status", cJSON_CreateString(STATUS_NAMES[outcome->status]));
    record = json_with(record, "output",
                       outcome->output ? cJSON_CreateString(outcome->output) : cJSON_CreateNull());
    record = json_with_number(record, "seconds", outcome->seconds);
    record = json_with(record, "warnings", session_warnings_json(&scan_console->session));
    record = json_with(record, "findings",
                       outcome->findings ? cJSON_Duplicate(outcome->findings, true) : cJSON_CreateArray());
    if (outcome->error)
        record = json_with(record, "error", cJSON_CreateString(outcome->error));
    if (scan_console->result)
        record = json_with(record, "result", scan_console->result);
    scan_console->result = NULL;
    return record;
}

static const char *text_of(const cJSON *record, const char *name)
{
    const char *text = cJSON_GetStringValue(json_find(record, name));
    return text ? text : "";
}

static int compare_records(const void *a, const void *b)
{
    return (int)json_number_of(*(cJSON *const *)a, "number") -
           (int)json_number_of(*(cJSON *const *)b, "number");
}

/* Merges the ranks' records into one list, in the batch's order; NULL if out of memory. */
static cJSON *merge(const struct text_list *texts)
{
    cJSON *all = cJSON_CreateArray();
    for (int rank = 0; rank < texts->count; rank++) {
        cJSON *list = cJSON_Parse(texts->items[rank]);
        if (!list)
            all = json_with(all, NULL, NULL);
        while (list && list->child)
            all = json_with(all, NULL, json_with_number(cJSON_DetachItemFromArray(list, 0), "rank", rank));
        cJSON_Delete(list);
    }
    const int count = cJSON_GetArraySize(all);
    cJSON **records = all ? calloc((size_t)count + 1, sizeof(cJSON *)) : NULL;
    if (!records)
        return json_with(all, NULL, NULL);
    for (int i = 0; i < count; i++)
        records[i] = cJSON_DetachItemFromArray(all, 0);
    qsort(records, (size_t)count, sizeof(cJSON *), compare_records);
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(all, records[i]);
    free(records);
    return all;
}

/* printf pads to a width in bytes, so UTF-8 text needs this many more to line up. */
static int continuation_bytes(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += is_utf8_continuation(*text);
    return count;
}

/* A line under a scan's row: "findings: truncation (warned), bad-pixels (repaired)". */
static void print_findings(const cJSON *findings, struct console *console)
{
    char line[1024] = "";
    for (const cJSON *finding = findings ? findings->child : NULL; finding; finding = finding->next) {
        const struct short_text item =
            text_short(" %s (%s)", text_of(finding, "name"), text_of(finding, "action"));
        if (!strstr(line, item.text))
            text_append(line, sizeof line, "%s%s", line[0] ? "," : "", item.text);
    }
    if (line[0])
        console_print(console, "  findings:%s", line);
}

static void print_rows(const cJSON *records, struct console *console)
{
    int width = (int)strlen("scan");
    for (const cJSON *record = records->child; record; record = record->next)
        width = int_clamp((int)strlen(text_of(record, "config")), width, WIDEST_NAME);
    console_print(console, "%-*s  %-7s  %11s  %8s  %s", width, "scan", "status", "time", "warnings",
                  "result");
    for (const cJSON *record = records->child; record; record = record->next) {
        console_print(console, "%-*s  %-7s  %11s  %8d  %s",
                      width + continuation_bytes(text_of(record, "config")), text_of(record, "config"),
                      text_of(record, "status"), text_duration(json_number_of(record, "seconds")).text,
                      cJSON_GetArraySize(json_find(record, "warnings")),
                      text_of(record, json_find(record, "error") ? "error" : "output"));
        print_findings(json_find(record, "findings"), console);
    }
}

/* Takes ownership of the records. */
static bool print(cJSON *records, const int *counts, struct console *console, struct error *error)
{
    const double seconds = session_seconds(&console->session);
    char totals[256] = "";
    print_rows(records, console);
    cJSON *result = json_with(cJSON_CreateObject(), "scans", records);
    for (int status = 0; status < STATUS_KINDS; status++) {
        result = json_with_number(result, STATUS_NAMES[status], counts[status]);
        if (counts[status] || status != STATUS_STOPPED)
            text_append(totals, sizeof totals, "%d %s, ", counts[status], STATUS_NAMES[status]);
    }
    console_print(console, "%sin %s", totals, text_duration(seconds).text);
    return console_print_json(console, json_with_number(result, "seconds", seconds), error);
}

bool batch_table_print(const cJSON *own_records, struct cluster *cluster, struct console *console,
                       struct error *error)
{
    char *mine = own_records ? cJSON_PrintUnformatted(own_records) : NULL;
    struct text_list texts = {0};
    const bool is_gathered = cluster_gather_texts(cluster, mine, &texts, error);
    cJSON *records = is_gathered ? merge(&texts) : NULL;
    text_list_free(&texts);
    cJSON_free(mine);
    if (!records)
        return is_gathered && OUT_OF_MEMORY(error, "the batch's table");

    int counts[STATUS_KINDS] = {0};
    const int count = cJSON_GetArraySize(records);
    for (const cJSON *record = records->child; record; record = record->next)
        for (int status = 0; status < STATUS_KINDS; status++)
            counts[status] += strcmp(text_of(record, "status"), STATUS_NAMES[status]) == 0;
    if (cluster->rank > 0)
        cJSON_Delete(records);
    else if (!print(records, counts, console, error))
        return false;
    if (counts[STATUS_STOPPED])
        error_set(
            error, console_stop_signal() ? ERROR_STOPPED : ERROR_FAILED,
            "a rank was stopped; %d of %d scans are left: run the same command with --resume to continue",
            counts[STATUS_STOPPED], count);
    else if (counts[STATUS_FAILED])
        error_set(error, ERROR_FAILED, "%d of %d scans failed", counts[STATUS_FAILED], count);
    return !counts[STATUS_STOPPED] && !counts[STATUS_FAILED];
}
