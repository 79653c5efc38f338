#include "config/scanner/parse/xml.h"

#include "config/json_value.h"
#include "config/scanner/parse/tokens.h"
#include "core/size.h"
#include "io/text/text_file.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

/* Real files nest a few levels deep. The texts that importers read are short, so longer ones are cut. */
enum { DEEPEST = 32, LONGEST_TEXT = 2048 };

struct builder {
    XML_Parser parser;
    struct xml_node *root, *open;
    struct xml_node *last_children[DEEPEST + 1]; /* of each open element */
    int depth;
    char text[LONGEST_TEXT];
    size_t text_length;
    bool has_failed;
    struct error *error;
};

static void stop(struct builder *builder, enum error_kind kind, const char *cause)
{
    if (!builder->has_failed)
        error_set(builder->error, kind, "line %lu: %s", XML_GetCurrentLineNumber(builder->parser), cause);
    builder->has_failed = true;
    XML_StopParser(builder->parser, XML_FALSE);
}

static struct xml_node *add_node(struct builder *builder, const char *name)
{
    if (builder->depth == DEEPEST)
        stop(builder, ERROR_REFUSED, "it is nested deeper than any scanner file");
    struct xml_node *node = builder->has_failed ? NULL : calloc(1, sizeof *node + strlen(name) + 1);
    if (!node) {
        stop(builder, ERROR_FAILED, "out of host memory");
        return NULL;
    }
    memcpy(node->name, name, strlen(name) + 1);
    node->parent = builder->open;
    node->line = (int)XML_GetCurrentLineNumber(builder->parser);
    struct xml_node **last = &builder->last_children[builder->depth];
    *(*last ? &(*last)->next : builder->open ? &builder->open->child : &builder->root) = node;
    *last = node;
    return node;
}

static void add_text(void *context, const char *text, int length)
{
    struct builder *builder = context;
    const size_t kept = size_min((size_t)length, LONGEST_TEXT - 1 - builder->text_length);
    memcpy(builder->text + builder->text_length, text, kept);
    builder->text_length += kept;
}

static void give_text(struct builder *builder, struct xml_node *node)
{
    builder->text[builder->text_length] = '\0';
    builder->text_length = 0;
    node->text = strdup(token_trim(builder->text));
    if (!node->text)
        stop(builder, ERROR_FAILED, "out of host memory");
}

static void open_element(void *context, const char *name, const char **attributes)
{
    struct builder *builder = context;
    struct xml_node *element = add_node(builder, name);
    if (!element)
        return;
    builder->open = element;
    builder->last_children[++builder->depth] = NULL;
    builder->text_length = 0;
    for (struct xml_node *node; *attributes && (node = add_node(builder, attributes[0])); attributes += 2) {
        add_text(builder, attributes[1], (int)strlen(attributes[1]));
        give_text(builder, node);
    }
}

static void close_element(void *context, const char *name)
{
    (void)name;
    struct builder *builder = context;
    if (builder->has_failed)
        return;
    give_text(builder, builder->open);
    builder->open = builder->open->parent;
    builder->depth--;
}

/* Entity declarations are refused, since they let a small file expand without limit. */
static void open_doctype(void *context, const char *name, const char *system, const char *public,
                         int has_declarations)
{
    (void)name, (void)system, (void)public;
    if (has_declarations)
        stop(context, ERROR_REFUSED, "its DOCTYPE holds declarations, which no scanner writes; remove them");
}

/* An upper bound on the number of elements and attributes. */
static int count_nodes(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += *text == '=' || (*text == '<' && text[1] != '/');
    return count;
}

bool xml_parse(const char *text, struct xml_node **root, struct error *error)
{
    *root = NULL;
    if (count_nodes(text) > TEXT_MOST_VALUES)
        return REFUSE(error, "it " TOO_MANY_VALUES, TEXT_MOST_VALUES);
    struct builder builder = {.parser = XML_ParserCreate("UTF-8"), .error = error};
    if (!builder.parser)
        return OUT_OF_MEMORY(error, "an XML parser");
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, open_element, close_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, open_doctype);
    text += strspn(text, " \t\n");
    if (XML_Parse(builder.parser, text, (int)strlen(text), XML_TRUE) != XML_STATUS_OK &&
        !builder.has_failed) {
        const enum XML_Error code = XML_GetErrorCode(builder.parser);
        builder.has_failed = true;
        error_set(error, code == XML_ERROR_NO_MEMORY ? ERROR_FAILED : ERROR_REFUSED,
                  "line %lu: not valid XML (%s); the file may be cut short",
                  XML_GetCurrentLineNumber(builder.parser), XML_ErrorString(code));
    }
    XML_ParserFree(builder.parser);
    *root = builder.root;
    return !builder.has_failed;
}

void xml_free(struct xml_node *root)
{
    while (root) {
        struct xml_node *next = root->next;
        xml_free(root->child);
        free(root->text);
        free(root);
        root = next;
    }
}

bool xml_is(const struct xml_node *node, const char *name)
{
    return strcasecmp(node->name, name) == 0;
}

const struct xml_node *xml_find(const struct xml_node *node, const char *path)
{
    const size_t length = strcspn(path, "/");
    for (const struct xml_node *child = node ? node->child : NULL; child; child = child->next)
        if (strncasecmp(child->name, path, length) == 0 && !child->name[length])
            return path[length] ? xml_find(child, path + length + 1) : child;
    return NULL;
}

bool xml_number(const struct xml_node *node, double *number, struct error *error)
{
    return !node || token_number(node->text, number) ||
           REFUSE(error, "line %d: %s is \"%s\"; expected a number", node->line, node->name,
                  json_excerpt(node->text, strlen(node->text)).text);
}
