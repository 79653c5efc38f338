#include "config/json_text.h"

#include "config/json_value.h"
#include "core/size.h"
#include "io/text/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

enum { DEEPEST_NESTING = 32 };

#define BACKSLASH_HINT "if this is a Windows path, write / for each backslash"

struct cursor {
    const char *text, *at;
    int depth, value_count;
    bool in_note;
    const char *sought;        /* what is left of a dotted key whose value is wanted, or NULL */
    const char *found, *after; /* that value's start and end */
    struct error *error;
};

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool is_digit(char character)
{
    return isdigit((unsigned char)character);
}

/* Columns count characters, as editors do. */
static bool refuse_at(const struct cursor *cursor, const char *place, const char *problem)
{
    int line = 1, column = 1;
    for (const char *at = cursor->text; at < place; at++) {
        if (*at == '\n') {
            line++;
            column = 1;
        } else if (!is_utf8_continuation(*at)) {
            column++;
        }
    }
    return REFUSE(cursor->error, "line %d, column %d: %s", line, column, problem);
}

/* What people bring along from other languages and from word processors. */
static const char *known_mistake(const char *at)
{
    static const struct {
        const char *starts[5], *problem;
    } mistakes[] = {
        {{"//", "/*", "#", "%", "<!--"},
         "JSON has no comments; put a note in a key that starts with _, as in \"_note\": \"...\""},
        {{"'"}, "found a single quote; JSON needs straight double quotes (\")"},
        {{"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"},
         "found a curly quote; JSON needs straight double quotes (\")"},
        {{"\u00a0", "\u202f", "\u200b", "\ufeff"}, "found a no-break or invisible space; type a plain space"},
        {{"\u2212", "\u2013"}, "found a typographic dash; type a plain minus sign (-)"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++)
        for (int j = 0; j < COUNT_OF(mistakes[i].starts) && mistakes[i].starts[j]; j++)
            if (starts_with(at, mistakes[i].starts[j]))
                return mistakes[i].problem;
    return NULL;
}

static bool refuse_unexpected(const struct cursor *cursor, const char *expected)
{
    const char *at = cursor->at, *mistake = known_mistake(at);
    if (mistake)
        return refuse_at(cursor, at, mistake);
    char problem[256] = "";
    if (*at)
        text_append(problem, sizeof problem, "found %s",
                    json_excerpt(at, 1 + strcspn(at + 1, " \t\r\n,:]}")).text);
    else
        text_append(problem, sizeof problem, "the text ends");
    text_append(problem, sizeof problem, "; expected %s", expected);
    return refuse_at(cursor, at, problem);
}

static void skip_space(struct cursor *cursor)
{
    cursor->at += strspn(cursor->at, " \t\r\n");
}

static bool take(struct cursor *cursor, char character)
{
    const bool found = *cursor->at == character;
    cursor->at += found;
    return found;
}

static bool take_digits(struct cursor *cursor)
{
    const size_t count = strspn(cursor->at, DIGITS);
    cursor->at += count;
    return count > 0;
}

static bool check_escape(struct cursor *cursor)
{
    const char *start = cursor->at, letter = start[1];
    const bool is_code = letter == 'u' && strspn(start + 2, DIGITS "abcdefABCDEF") >= 4;
    if (!is_code && (!letter || !strchr("\"\\/bfnrt", letter)))
        return refuse_at(cursor, start, "this backslash starts no valid escape; " BACKSLASH_HINT);
    const bool is_control =
        strchr("bfnrt", letter) || starts_with(start, "\\u000") || starts_with(start, "\\u001");
    if (is_control && !cursor->in_note)
        return refuse_at(cursor, start,
                         "this backslash makes a control character, such as a tab; " BACKSLASH_HINT);
    cursor->at += is_code ? 6 : 2;
    return true;
}

static bool check_string(struct cursor *cursor)
{
    const char *start = cursor->at++, *escaped_quote = NULL;
    while (!take(cursor, '"')) {
        const char character = *cursor->at;
        if (character == '\\') {
            if (cursor->at[1] == '"')
                escaped_quote = cursor->at;
            if (!check_escape(cursor))
                return false;
        } else if (character == '\0' || character == '\n') {
            if (escaped_quote)
                return refuse_at(cursor, escaped_quote,
                                 "this backslash hides the closing quote; " BACKSLASH_HINT);
            return refuse_at(cursor, start,
                             "this string has no closing straight double quote (\") on its line");
        } else if ((unsigned char)character < ' ') {
            return refuse_at(cursor, cursor->at,
                             "found a tab or another control character in a string; remove it");
        } else {
            cursor->at++;
        }
    }
    return true;
}

static bool is_non_finite_word(const char *at)
{
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    return (length == 3 && (starts_with(at, "nan") || starts_with(at, "inf"))) || starts_with(at, "infinity");
}

static bool check_number(struct cursor *cursor)
{
    const char *start = cursor->at;
    take(cursor, '-');
    if (is_non_finite_word(cursor->at))
        return refuse_at(cursor, start, "JSON has no NaN or Infinity; write a finite number");
    if (cursor->at[0] == '0' && is_digit(cursor->at[1]))
        return refuse_at(cursor, start, "a number cannot have leading zeros; write 10, not 010");
    if (*cursor->at == '+')
        return refuse_at(cursor, start, "a number cannot start with +; leave the sign out");
    if (!take_digits(cursor) || (take(cursor, '.') && !take_digits(cursor)))
        return refuse_at(cursor, start, "a number needs digits on both sides of its point, as in 0.5 or 2.0");
    if (take(cursor, 'e') || take(cursor, 'E')) {
        if (!take(cursor, '+'))
            take(cursor, '-');
        if (!take_digits(cursor))
            return refuse_at(cursor, start, "this number's exponent has no digits; write it as in 1e-3");
    }
    const char *next = cursor->at + strspn(cursor->at, " ");
    if (cursor->depth > 0 &&
        (isalpha((unsigned char)*next) || starts_with(next, "\u00b0") || starts_with(next, "\u00b5")))
        return refuse_at(cursor, next,
                         "found text after a number; write the number alone, in the unit that its key names");
    return true;
}

static bool check_value(struct cursor *cursor);

#define DECIMAL_COMMA_HINT "write 0.5, not 0,5, and do not group thousands"

static bool is_comma_within_digits(const struct cursor *cursor, const char *at)
{
    return *at == ',' && at > cursor->text && is_digit(at[-1]) && is_digit(at[1]);
}

/* Goes on with what follows this member's name in the sought key, if the key starts with it. */
static bool check_member_value(struct cursor *cursor, const char *name, size_t length)
{
    const char *sought = cursor->sought, *start = cursor->at;
    const bool matches = sought && strcspn(sought, ".") == length && strncmp(sought, name, length) == 0;
    const char *dot = matches ? strchr(sought, '.') : NULL;
    cursor->sought = dot ? dot + 1 : NULL;
    const bool ok = check_value(cursor);
    cursor->sought = sought;
    if (matches && !dot) {
        cursor->found = start;
        cursor->after = cursor->at;
    }
    return ok;
}

static bool check_member(struct cursor *cursor)
{
    const char *name = cursor->at;
    if (is_comma_within_digits(cursor, name - 1))
        return refuse_at(cursor, name - 1, "found a decimal comma; " DECIMAL_COMMA_HINT);
    if (*name != '"')
        return refuse_unexpected(cursor, "a key in double quotes");

    const bool was_in_note = cursor->in_note;
    cursor->in_note = was_in_note || name[1] == '_';
    if (!check_string(cursor))
        return false;
    const size_t length = (size_t)(cursor->at - name) - 2;
    skip_space(cursor);
    if (!take(cursor, ':'))
        return refuse_unexpected(cursor, "a colon after the key");
    const bool ok = check_member_value(cursor, name + 1, length);
    cursor->in_note = was_in_note;
    return ok;
}

/* An object or a list, told apart by the character that closes it. */
static bool check_container(struct cursor *cursor, char closer)
{
    if (++cursor->depth > DEEPEST_NESTING)
        return refuse_at(cursor, cursor->at,
                         "lists and objects are nested too deeply; a config needs five levels at most");
    const char *last_comma = cursor->at++;
    skip_space(cursor);
    for (bool more = !take(cursor, closer); more; more = !take(cursor, closer)) {
        if (!(closer == '}' ? check_member(cursor) : check_value(cursor)))
            return false;
        skip_space(cursor);
        if (*cursor->at == closer)
            continue;
        const char *comma = cursor->at;
        if (*comma == ';' && closer == ']' && is_comma_within_digits(cursor, last_comma))
            return refuse_at(cursor, last_comma,
                             "found a decimal comma in a list; write [0.5, 1.5], not [0,5; 1,5]");
        last_comma = comma;
        if (!take(cursor, ','))
            return refuse_unexpected(cursor, closer == '}' ? "a comma or }" : "a comma or ]");
        skip_space(cursor);
        if (*cursor->at == closer)
            return refuse_at(cursor, comma, "found a trailing comma; remove it");
    }
    cursor->depth--;
    return true;
}

static bool check_value(struct cursor *cursor)
{
    skip_space(cursor);
    const char *at = cursor->at;
    if (++cursor->value_count > TEXT_MOST_VALUES)
        return REFUSE(cursor->error, TOO_MANY_VALUES, TEXT_MOST_VALUES);
    if (*at == '{' || *at == '[')
        return check_container(cursor, *at == '{' ? '}' : ']');
    if (*at == '"')
        return check_string(cursor);
    if ((*at && strchr(DIGITS "+-.", *at)) || is_non_finite_word(at))
        return check_number(cursor);

    static const char *const words[] = {"true", "false", "null"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strncmp(at, words[i], strlen(words[i])) == 0) {
            cursor->at += strlen(words[i]);
            return true;
        }
    return refuse_unexpected(cursor,
                             "a JSON value: text in double quotes, a number, true, false, [...] or {...}");
}

bool json_text_parse(const char *text, cJSON **value, struct error *error)
{
    struct cursor cursor = {.text = text, .at = text, .error = error};
    skip_space(&cursor);
    if (!*cursor.at)
        return REFUSE(error, "is empty; expected a JSON object, {...}");
    if (!check_value(&cursor))
        return false;
    skip_space(&cursor);
    if (*cursor.at)
        return refuse_unexpected(&cursor, "nothing after the end; check that the braces pair up");

    const char *fault = text;
    errno = 0;
    *value = cJSON_ParseWithOpts(text, &fault, true);
    if (!*value && errno == ENOMEM)
        return OUT_OF_MEMORY(error, "its JSON");
    return *value ||
           refuse_at(&cursor, fault,
                     "cannot read this value; look for half a surrogate pair or an overlong number");
}

/* A list has commas anyway, so one is suspect only where the others are spaced, or after a lone zero. */
static const char *find_suspect_comma(const struct cursor *cursor)
{
    const char *suspect = NULL;
    bool is_likely = false;
    for (const char *at = cursor->found; at < cursor->after; at++) {
        is_likely |= *at == '"' || (*at == ',' && isspace((unsigned char)at[1]));
        if (!suspect && is_comma_within_digits(cursor, at)) {
            suspect = at;
            is_likely |= at[-1] == '0' && !is_digit(at[-2]) && at[-2] != '.';
        }
    }
    return is_likely ? suspect : NULL;
}

void json_text_suspect_comma(const char *text, const char *key, struct error *error)
{
    struct error hint;
    struct cursor cursor = {.text = text, .at = text, .sought = key, .error = &hint};
    const char *comma = check_value(&cursor) && cursor.found ? find_suspect_comma(&cursor) : NULL;
    if (!comma)
        return;
    (void)refuse_at(&cursor, comma, "if this is a decimal comma, " DECIMAL_COMMA_HINT);
    text_append(error->message, sizeof error->message, "; %s", hint.message);
}
