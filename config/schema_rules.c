#include "config/schema_rules.h"

#include "config/keys.h"

#include <string.h>

static cJSON *pair(const char *name, cJSON *value)
{
    return json_with(cJSON_CreateObject(), name, value);
}

static cJSON *both(const char *keyword, cJSON *first, cJSON *second)
{
    return pair(keyword, json_with(json_with(cJSON_CreateArray(), NULL, first), NULL, second));
}

static cJSON *implies(cJSON *condition, cJSON *consequence)
{
    return json_with(pair("if", condition), "then", consequence);
}

/* The key of that dotted name is there, and its value meets `schema`. */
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
    return given_as(name, pair("type", cJSON_CreateString("object")));
}

static cJSON *has_poses(void)
{
    return both("anyOf", given("geometry.vectors"), given("geometry.matrices"));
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
    case NEED_WITHOUT_VECTORS:
        return json_with(rules, NULL, implies(absent("geometry.vectors"), given(key->name)));
    case NEED_IN_OBJECT:
        text_append(scope, sizeof scope, "%.*s", (int)(key_leaf(key) - key->name - 1), key->name);
        return json_with(rules, NULL, implies(given_as_object(scope), given(key->name)));
    default:
        return rules;
    }
}

static cJSON *with_rivals(cJSON *rules, const struct key *key)
{
    if (key->companion)
        rules = json_with(rules, NULL, implies(given(key->name), given(key->companion)));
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

cJSON *schema_with_notes(cJSON *schema)
{
    return json_with(schema, "patternProperties", pair("^(_|\\$schema$)", cJSON_CreateTrue()));
}

static cJSON *filled_in(void)
{
    return pair("$ref", cJSON_CreateString("#/definitions/filled_in"));
}

/* Editors that know "errorMessage" show it in place of their own words. */
static cJSON *define_filled_in(void)
{
    cJSON *schema = pair("not", pair("type", cJSON_CreateString("null")));
    schema = json_with(schema, "errorMessage", cJSON_CreateString("This is still to be filled in."));
    return pair("filled_in", json_with(schema_with_notes(schema), "additionalProperties", filled_in()));
}

cJSON *schema_with_rules(cJSON *schema)
{
    cJSON *rules = json_with(json_with(cJSON_CreateArray(), NULL, filled_in()), NULL, even_angles_rule());
    rules = json_with(rules, NULL, implies(given("geometry.vectors"), absent("geometry.matrices")));
    for (const struct key *key = config_keys; key->name; key++)
        rules = with_rivals(with_need(rules, key), key);
    schema = json_with(schema, "if", given_as("scanner", pair("type", cJSON_CreateString("string"))));
    return json_with(json_with(schema, "else", pair("allOf", rules)), "definitions", define_filled_in());
}
