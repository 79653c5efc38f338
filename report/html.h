/* Builds a web page, or a part of one, in memory. All text is escaped, unless a function says "markup". */
#ifndef FDK_REPORT_HTML_H
#define FDK_REPORT_HTML_H

#include "core/text.h"

/* Start with a zeroed struct. Once memory has run out, further calls do nothing, so one check at the end is
 * enough. */
struct html {
    char *bytes;
    size_t count, capacity;
    bool has_failed;
};

void html_free(struct html *html);

/* The page's head, with the style sheet, and its end. html_end_page() fails if any earlier call did. */
void html_begin_page(struct html *html, const char *title);
bool html_end_page(struct html *html, struct error *error);

void html_append(struct html *html, const struct html *part);

/* Written without escaping: never pass it text from outside the program. */
void html_markup(struct html *html, const char *format, ...) PRINTF_LIKE(2);

/* Safe in an element and in a quoted attribute. Control characters and invalid UTF-8 become "?". */
void html_text(struct html *html, const char *text);
void html_base64(struct html *html, const unsigned char *bytes, size_t count);

void html_heading(struct html *html, const char *format, ...) PRINTF_LIKE(2);
void html_paragraph(struct html *html, const char *format, ...) PRINTF_LIKE(2);

enum mark { MARK_NONE, MARK_PASS, MARK_WARNING, MARK_FAIL };

/* A coloured box, for what must not be overlooked. */
void html_banner(struct html *html, enum mark mark, const char *format, ...) PRINTF_LIKE(3);

/* `headings` may be NULL. A row with a mark gets one more cell, such as "pass" or "FAIL". */
void html_begin_table(struct html *html, const char *const *headings, int count);
void html_row(struct html *html, enum mark mark, const char *const *cells, int count);
void html_fact(struct html *html, const char *name, const char *format, ...) PRINTF_LIKE(3); /* two cells */
void html_end_table(struct html *html);

/* Figures and plots in a gallery are laid out side by side, as the browser's width allows. */
void html_begin_gallery(struct html *html);
void html_end_gallery(struct html *html);

#endif
