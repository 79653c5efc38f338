#include "report/html.h"

#include "io/result/companion.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char STYLE[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2128;background:#fff;max-width:1320px;margin:0 auto;"
    "padding:12px 16px 32px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:8px 0 2px}\n"
    "h2{font-size:18px;margin:22px 0 8px;border-bottom:1px solid #d0d7de}\n"
    "p{margin:6px 0}\n"
    ".banner{padding:7px 12px;border-left:6px solid #8c959f;background:#f3f5f7}\n"
    ".banner.pass{border-color:#1a7f37;background:#e3f6e8}\n"
    ".banner.warning{border-color:#c77700;background:#fff1c9}\n"
    ".banner.fail{border-color:#cf222e;background:#ffe3e0}\n"
    "#verdict{font-size:17px;padding:10px 14px;margin:12px 0 4px}\n"
    ".finding{display:flex;flex-wrap:wrap;gap:2px 12px;margin:0;padding:6px 0 6px 20px;"
    "border-bottom:1px solid #eaeef2}\n"
    ".finding b{flex:0 0 6em;align-self:start;font-size:13px;line-height:21px;text-align:center;"
    "border-radius:11px}\n"
    ".finding code{flex:0 0 9.5em;font-size:14px;line-height:21px}.finding span{flex:1 1 24em}\n"
    ".warned b{color:#7d4e00;background:#fff1c9}.repaired b{color:#116329;background:#e3f6e8}\n"
    ".note{font-size:13px;color:#57606a;margin:2px 0 2px 18px}\n"
    ".table{overflow-x:auto}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{text-align:left;vertical-align:top;padding:3px 14px 3px 0;border-bottom:1px solid #eaeef2}\n"
    "th,td:first-child{overflow-wrap:normal}\n"
    "td:first-child{color:#57606a}\n"
    "section table{width:100%}section td:first-child{width:9.5em}\n"
    "td.pass,td.warning,td.fail{font-weight:600;white-space:nowrap}\n"
    "td.pass{color:#1a7f37}td.warning{color:#9a6700}td.fail{color:#cf222e}\n"
    ".gallery{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,330px),1fr));gap:8px "
    "20px}\n"
    "figure{margin:6px 0;max-width:560px;break-inside:avoid}\n"
    "figcaption{font-size:13px;color:#57606a}\n"
    ".bar{height:10px;margin-top:6px;background:#0072b2}\n"
    "figure>svg{display:block;width:100%;font-size:12px;fill:#1c2128}\n"
    "svg .sharp{image-rendering:pixelated}\n"
    "svg .tick-x{text-anchor:middle}svg .tick-y{text-anchor:end}\n"
    "svg .rule{stroke:#57606a;fill:none}\n"
    "svg .grid{stroke:#e4e8ec;fill:none}\n";

static const char *const MARK_CLASSES[] = {"", "pass", "warning", "fail"};

/* Makes room for `count` more bytes and a terminator. Returns where to write them, or NULL. */
static char *reserve(struct html *html, size_t count)
{
    if (!html->has_failed && html->count + count >= html->capacity) {
        const size_t capacity = html->count + html->count / 2 + count + 4096;
        char *bytes = realloc(html->bytes, capacity);
        if (bytes) {
            html->bytes = bytes;
            html->capacity = capacity;
        }
        html->has_failed = !bytes;
    }
    return html->has_failed ? NULL : html->bytes + html->count;
}

static void add_bytes(struct html *html, const char *bytes, size_t count)
{
    char *end = count ? reserve(html, count) : NULL;
    if (end) {
        memcpy(end, bytes, count);
        html->count += count;
    }
}

void html_free(struct html *html)
{
    free(html->bytes);
    *html = (struct html){0};
}

void html_append(struct html *html, const struct html *part)
{
    html->has_failed |= part->has_failed;
    add_bytes(html, part->bytes, part->count);
}

void html_markup(struct html *html, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *end = length > 0 ? reserve(html, (size_t)length) : NULL;
    if (!end)
        return;
    va_start(arguments, format);
    html->count += (size_t)vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

/* Frees `text`; NULL means that memory ran out. */
static void add_escaped(struct html *html, char *text)
{
    if (!text) {
        html->has_failed = true;
        return;
    }
    text_repair_utf8(text);
    for (const char *byte = text; *byte; byte++)
        if (strchr("<>&\"'", *byte))
            html_markup(html, "&#%d;", *byte);
        else
            add_bytes(html, (unsigned char)*byte < ' ' || *byte == 0x7F ? "?" : byte, 1);
    free(text);
}

void html_text(struct html *html, const char *text)
{
    add_escaped(html, strdup(text));
}

__attribute__((format(printf, 2, 0))) static void add_formatted(struct html *html, const char *format,
                                                                va_list arguments)
{
    char *text;
    add_escaped(html, vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

void html_base64(struct html *html, const unsigned char *bytes, size_t count)
{
    static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const size_t length = (count + 2) / 3 * 4;
    char *end = reserve(html, length);
    if (!end)
        return;
    for (size_t i = 0; i < count; i += 3) {
        const size_t left = count - i;
        const int bits = bytes[i] << 16 | (left > 1 ? bytes[i + 1] << 8 : 0) | (left > 2 ? bytes[i + 2] : 0);
        *end++ = ALPHABET[bits >> 18];
        *end++ = ALPHABET[bits >> 12 & 63];
        *end++ = left > 1 ? ALPHABET[bits >> 6 & 63] : '=';
        *end++ = left > 2 ? ALPHABET[bits & 63] : '=';
    }
    html->count += length;
}

void html_begin_page(struct html *html, const char *title)
{
    /* The Content-Security-Policy makes the browser block all scripts and external resources. */
    html_markup(html, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                      "<meta http-equiv=\"Content-Security-Policy\" "
                      "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
                      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                      "<meta name=\"generator\" content=\"" COMPANION_CHECKSUM "\">\n<title>");
    html_text(html, title);
    html_markup(html, "</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1>", STYLE);
    html_text(html, title);
    html_markup(html, "</h1>\n");
}

bool html_end_page(struct html *html, struct error *error)
{
    html_markup(html, "</body>\n</html>\n");
    return !html->has_failed || OUT_OF_MEMORY(error, "the report");
}

void html_heading(struct html *html, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    html_markup(html, "<h2>");
    add_formatted(html, format, arguments);
    html_markup(html, "</h2>\n");
    va_end(arguments);
}

void html_paragraph(struct html *html, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    html_markup(html, "<p>");
    add_formatted(html, format, arguments);
    html_markup(html, "</p>\n");
    va_end(arguments);
}

void html_banner(struct html *html, enum mark mark, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    html_markup(html, "<p class=\"banner %s\">", MARK_CLASSES[mark]);
    add_formatted(html, format, arguments);
    html_markup(html, "</p>\n");
    va_end(arguments);
}

static void add_cells(struct html *html, const char *tag, const char *const *cells, int count)
{
    for (int i = 0; i < count; i++) {
        html_markup(html, "<%s>", tag);
        html_text(html, cells[i]);
        html_markup(html, "</%s>", tag);
    }
}

void html_begin_table(struct html *html, const char *const *headings, int count)
{
    html_markup(html, "<div class=\"table\"><table>\n");
    if (headings) {
        html_markup(html, "<tr>");
        add_cells(html, "th", headings, count);
        html_markup(html, "</tr>\n");
    }
}

void html_row(struct html *html, enum mark mark, const char *const *cells, int count)
{
    static const char *const WORDS[] = {"", "&#10003; pass", "! check", "&#10007; FAIL"};
    html_markup(html, "<tr>");
    add_cells(html, "td", cells, count);
    if (mark != MARK_NONE)
        html_markup(html, "<td class=\"%s\">%s</td>", MARK_CLASSES[mark], WORDS[mark]);
    html_markup(html, "</tr>\n");
}

void html_fact(struct html *html, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    html_markup(html, "<tr>");
    add_cells(html, "td", &name, 1);
    html_markup(html, "<td>");
    add_formatted(html, format, arguments);
    html_markup(html, "</td></tr>\n");
    va_end(arguments);
}

void html_end_table(struct html *html)
{
    html_markup(html, "</table></div>\n");
}

void html_begin_gallery(struct html *html)
{
    html_markup(html, "<div class=\"gallery\">\n");
}

void html_end_gallery(struct html *html)
{
    html_markup(html, "</div>\n");
}
