/* Builds the config's JSON Schema: first the forms that each kind of value takes, then the rules between
 * keys. */
#include "config/reference/reference.h"

#include "config/kinds/kinds.h"
#include "config/types.h"

#include <math.h>
#include <string.h>

static cJSON *pair(const char *name, cJSON *value)
{
    return json_with(cJSON_CreateObject(), name, value);
}

/* Lets an object hold notes with any value. */
static cJSON *with_notes(cJSON *schema)
{
    return json_with(schema, "patternProperties", pair("^(_|\\$schema$)", cJSON_CreateTrue()));
}

static cJSON *of_type(const char *type)
{
    return pair("type", cJSON_CreateString(type));
}

static cJSON *one_of(cJSON *values)
{
    return pair("enum", values);
}

static cJSON *word(const char *text)
{
    return one_of(cJSON_CreateStringArray(&text, 1));
}

static cJSON *only(cJSON *form)
{
    return json_with(cJSON_CreateArray(), NULL, form);
}

static cJSON *either(cJSON *first, cJSON *second)
{
    return json_with(only(first), NULL, second);
}

/* Control characters are excluded, since they come from a Windows path with single backslashes. */
static cJSON *path(void)
{
    return json_with(of_type("string"), "pattern", cJSON_CreateString("^[^\\u0000-\\u001f]+$"));
}

static cJSON *number_up_to(const char *type, const struct range *range, double high)
{
    cJSON *form = of_type(type);
    if (range->excludes_zero && range->low == 0)
        form = json_with(form, "exclusiveMinimum", json_number(0));
    else if (isfinite(range->low))
        form = json_with(form, "minimum", json_number(range->low));
    if (range->excludes_zero && range->low < 0)
        form = json_with(form, "not", one_of(only(json_number(0))));
    return isfinite(high) ? json_with(form, "maximum", json_number(high)) : form;
}

static cJSON *number(const struct key *key)
{
    return number_up_to("number", &key->range, key->range.high);
}

static cJSON *whole(const struct key *key)
{
    return number_up_to("integer", &key->range, key->range.high);
}

/* `items` is one schema for all, or a list with one for each. A `most` of 0 sets no limit. */
static cJSON *list_of(cJSON *items, int least, int most)
{
    cJSON *form = json_with(json_with(of_type("array"), "items", items), "minItems", json_number(least));
    return most ? json_with(form, "maxItems", json_number(most)) : form;
}

static cJSON *fixed_list(const struct key *key, const char *type, size_t element_bytes)
{
    const int length = (int)(key->size / element_bytes);
    const struct range *range = &key->range;
    cJSON *items = cJSON_CreateArray();
    for (int i = 1; i <= length; i++)
        items = json_with(
            items, NULL,
            number_up_to(type, range, i == length && range->last_high ? range->last_high : range->high));
    return list_of(items, length, length);
}

/* Null is allowed here, since a scanner file may fill it in. with_rules() forbids it where there is none. */
static cJSON *member(const struct key *key, bool takes_null)
{
    cJSON *forms = schema_forms(key);
    cJSON *schema = pair("description", cJSON_CreateString(key->help));
    if (key->default_json)
        schema = json_with(schema, "default", cJSON_CreateRaw(key->default_json));
    return json_with(schema, "anyOf", takes_null ? json_with(forms, NULL, of_type("null")) : forms);
}

static cJSON *object(const char *scope, bool takes_nulls)
{
    cJSON *members = cJSON_CreateObject();
    for (const struct key *key = config_keys; key->name; key++)
        if (key_is_in(key, scope))
            members = json_with(members, key_leaf(key), member(key, takes_nulls));
    cJSON *form = with_notes(json_with(of_type("object"), "properties", members));
    return json_with(form, "additionalProperties", cJSON_CreateFalse());
}

static cJSON *choice_forms(const struct key *key)
{
    cJSON *values = cJSON_CreateArray();
    for (const char *const *choice = key->choices; *choice; choice++)
        values = json_with(values, NULL,
                           key->kind == &kind_word ? cJSON_CreateString(*choice) : cJSON_CreateRaw(*choice));
    return only(one_of(values));
}

static cJSON *finding_name(void)
{
    return one_of(
        json_with(cJSON_CreateStringArray(FINDING_NAMES, FINDING_COUNT), NULL, cJSON_CreateString("all")));
}

static cJSON *phantom_forms(const struct key *key)
{
    cJSON *names = cJSON_CreateArray(), *needed = cJSON_CreateArray();
    for (enum phantom_kind kind = 0; kind < PHANTOM_LIST; kind++)
        names = json_with(names, NULL, cJSON_CreateString(phantom_kind_name(kind)));
    for (const struct key *part = config_keys; part->name; part++)
        if (key_is_in(part, key->name) && part->need == NEED_IN_OBJECT)
            needed = json_with(needed, NULL, cJSON_CreateString(key_leaf(part)));
    return either(one_of(names), list_of(json_with(object(key->name, false), "required", needed), 1, 0));
}

/* Adds "auto" where the key's row lists it as a choice. */
static cJSON *with_auto(const struct key *key, cJSON *forms)
{
    return key->choices ? json_with(forms, NULL, word("auto")) : forms;
}

cJSON *schema_forms(const struct key *key)
{
    const struct value_kind *kind = key->kind;
    if (kind == &kind_switch)
        return only(of_type("boolean"));
    if (kind == &kind_path)
        return only(path());
    if (kind == &kind_word || kind == &kind_whole_choice)
        return choice_forms(key);
    if (kind == &kind_number || kind == &kind_whole)
        return only(kind == &kind_whole ? whole(key) : number(key));
    if (kind == &kind_number_or_each)
        return either(number(key), fixed_list(key, "number", sizeof(double)));
    if (kind == &kind_number_or_auto)
        return either(number(key), word("auto"));
    if (kind == &kind_numbers)
        return only(fixed_list(key, "number", sizeof(double)));
    if (kind == &kind_wholes)
        return only(fixed_list(key, "integer", sizeof(int)));
    if (kind == &kind_section)
        return only(object(key->name, true));
    if (kind == &kind_option)
        return with_auto(key, either(of_type("boolean"), object(key->name, true)));
    if (kind == &kind_files)
        return either(path(), list_of(path(), 1, 0));
    if (kind == &kind_field)
        return with_auto(key, json_with(either(json_with(path(), "not", word("auto")), list_of(path(), 1, 0)),
                                        NULL, number(key)));
    if (kind == &kind_angles)
        return json_with(either(object(key->name, true), list_of(number(key), 1, MOST_VIEWS)), NULL, path());
    if (kind == &kind_devices)
        return json_with(either(word("auto"), word("cpu")), NULL,
                         list_of(pair("anyOf", either(whole(key), word("cpu"))), 1, MOST_WORKERS));
    if (kind == &kind_phantom)
        return phantom_forms(key);
    if (kind == &kind_findings)
        return either(finding_name(), list_of(finding_name(), 0, 0));
    if (kind == &kind_range)
        return either(word("auto"), list_of(of_type("number"), 2, 2));
    if (kind == &kind_polynomial)
        return either(one_of(only(cJSON_CreateFalse())), list_of(number(key), 0, MOST_TERMS));
    if (kind == &kind_poses)
        return either(path(), list_of(list_of(number(key), POSE_NUMBERS, POSE_NUMBERS), 1, MOST_VIEWS));
    if (kind == &kind_number_rows || kind == &kind_whole_rows)
        return only(list_of(list_of(kind == &kind_whole_rows ? whole(key) : number(key),
                                    key_shape_length(key), key_shape_length(key)),
                            0, MOST_VIEWS));
    if (kind == &kind_heights)
        return either(path(), list_of(number(key), 1, MOST_VIEWS));
    if (kind == &kind_shifts)
        return only(list_of(number(key), 1, MOST_VIEWS));
    /* A kind that is missing here accepts anything; the schema's test then fails. */
    return only(cJSON_CreateObject());
}

/* The rules about which keys must or must not be present. They mirror config/read/rules.c. */

static cJSON *both(const char *keyword, cJSON *first, cJSON *second)
{
    return pair(keyword, either(first, second));
}

static cJSON *implies(cJSON *condition, cJSON *consequence)
{
    return json_with(pair("if", condition), "then", consequence);
}

/* A schema that holds if the key with this dotted name is present, and its value meets `schema`. */
static cJSON *given_as(const char *name, cJSON *schema)
{
    const int length = (int)strcspn(name, ".");
    const struct short_text first = text_short("%.*s", length, name);
    cJSON *rule = pair("required", cJSON_CreateStringArray((const char *[]){first.text}, 1));
    rule = json_with(rule, "type", cJSON_CreateString("object"));
    cJSON *inner = name[length] ? given_as(name + length + 1, schema) : schema;
    return json_with(rule, "properties", pair(first.text, inner));
}

static cJSON *given(const char *name)
{
    return given_as(name, cJSON_CreateTrue());
}

static cJSON *absent(const char *name)
{
    return pair("not", given(name));
}

static cJSON *given_as_object(const char *name)
{
    return given_as(name, of_type("object"));
}

static cJSON *has_poses(void)
{
    return both("anyOf", given("geometry.vectors"), given("geometry.matrices"));
}

static cJSON *has_parallel_beam(void)
{
    return given_as("geometry.beam", word("parallel"));
}

/* Keys that only some commands need are left to the program. */
static cJSON *with_need(cJSON *rules, const struct key *key)
{
    char scope[128] = "";
    switch (key->need) {
    case NEED_WITHOUT_ARRAY:
        return json_with(rules, NULL, given(key->name));
    case NEED_WITHOUT_POSES:
        return json_with(rules, NULL, implies(pair("not", has_poses()), given(key->name)));
    case NEED_FOR_RIGID_CONE:
        rules = json_with(rules, NULL, implies(has_parallel_beam(), absent(key->name)));
        return json_with(
            rules, NULL,
            implies(pair("not", both("anyOf", has_poses(), has_parallel_beam())), given(key->name)));
    case NEED_WITHOUT_VECTORS:
        return json_with(rules, NULL, implies(absent("geometry.vectors"), given(key->name)));
    case NEED_IN_OBJECT:
        text_append(scope, sizeof scope, "%.*s", (int)(key_leaf(key) - key->name - 1), key->name);
        return json_with(rules, NULL, implies(given_as_object(scope), given(key->name)));
    default:
        return rules;
    }
}

static cJSON *with_conflicts(cJSON *rules, const struct key *key)
{
    if (key->needs_key)
        rules = json_with(rules, NULL, implies(given(key->name), given(key->needs_key)));
    if (!key->rigid_only)
        return rules;
    cJSON *has_effect = given_as(key->name, pair("not", pair("const", cJSON_CreateString("as-given"))));
    return json_with(rules, NULL, implies(has_effect, pair("not", has_poses())));
}

static cJSON *even_angles_rule(void)
{
    cJSON *by_step = both("allOf", given("step"), both("allOf", absent("range"), absent("includes_end")));
    cJSON *by_range = both("allOf", given("range"), absent("step"));
    return implies(given_as_object("geometry.angles_deg"),
                   given_as("geometry.angles_deg", both("anyOf", by_range, by_step)));
}

static cJSON *filled_in(void)
{
    return pair("$ref", cJSON_CreateString("#/definitions/filled_in"));
}

/* Editors that know "errorMessage" show it in place of their own words. */
static cJSON *define_filled_in(void)
{
    cJSON *schema = pair("not", of_type("null"));
    schema = json_with(schema, "errorMessage", cJSON_CreateString("This is still to be filled in."));
    return pair("filled_in", json_with(with_notes(schema), "additionalProperties", filled_in()));
}

/* Adds the rules between keys. They hold only in a config without a scanner file, which could supply any key.
 */
static cJSON *with_rules(cJSON *schema)
{
    cJSON *rules = json_with(json_with(cJSON_CreateArray(), NULL, filled_in()), NULL, even_angles_rule());
    rules = json_with(rules, NULL, implies(given("geometry.vectors"), absent("geometry.matrices")));
    for (const struct key *key = config_keys; key->name; key++)
        rules = with_conflicts(with_need(rules, key), key);
    schema = json_with(schema, "if", given_as("scanner", of_type("string")));
    return json_with(json_with(schema, "else", pair("allOf", rules)), "definitions", define_filled_in());
}

cJSON *schema_of_config(void)
{
    cJSON *schema = object("", true);
    schema = json_with(schema, "$schema", cJSON_CreateString("http://json-schema.org/draft-07/schema#"));
    return with_rules(json_with(schema, "title", cJSON_CreateString("fdkrecon config")));
}
