/* Reads an XML file into a tree, with expat. Attributes become children like elements, and names are compared
 * ignoring case. */
#ifndef FDK_CONFIG_SCANNER_PARSE_XML_H
#define FDK_CONFIG_SCANNER_PARSE_XML_H

#include "core/error.h"

struct xml_node {
    struct xml_node *parent, *child, *next;
    char *text; /* trimmed; "" if there is none */
    int line;
    char name[];
};

/* `text` is UTF-8, whatever its declaration says. Free the tree whether or not this succeeds. */
bool xml_parse(const char *text, struct xml_node **root, struct error *error);
void xml_free(struct xml_node *root);

bool xml_is(const struct xml_node *node, const char *name);

/* The first node at a path such as "geometry/sod", or NULL. `node` may be NULL. */
const struct xml_node *xml_find(const struct xml_node *node, const char *path);

/* Reads a node's text as a number. If `node` is NULL, it succeeds and leaves `*number` unchanged. */
bool xml_number(const struct xml_node *node, double *number, struct error *error);

#endif
