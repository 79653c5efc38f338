#include "report/figure.h"

#include "io/image/picture.h"
#include "report/svg.h"

#include <math.h>
#include <stdlib.h>

enum { KEY_HEIGHT = 30, KEY_WIDTH = 180, THINNEST = 3 };

/* The colours at the low end, in the middle and at the high end. */
static const unsigned char STOPS[][3][3] = {
    [SHADING_GREY] = {{0, 0, 0}, {128, 128, 128}, {255, 255, 255}},
    [SHADING_DIVERGING] = {{20, 70, 170}, {255, 255, 255}, {180, 20, 30}}};

static void fill_palette(enum shading shading, struct palette *palette)
{
    for (int shade = 0; shade < PICTURE_SHADES; shade++) {
        const int half = shade >= PICTURE_SHADES / 2;
        const double share = 2.0 * shade / (PICTURE_SHADES - 1) - half;
        for (int channel = 0; channel < 3; channel++)
            palette->colours[shade][channel] = (unsigned char)lround(
                (1 - share) * STOPS[shading][half][channel] + share * STOPS[shading][half + 1][channel]);
    }
}

static void shade(const struct figure *figure, struct picture *picture)
{
    const double width = figure->window[1] - figure->window[0];
    const float low = (float)figure->window[0], gain = width > 0 ? (float)(255 / width) : 0;
    const int columns = figure->columns;
    for (int row = 0; row < figure->rows; row++) {
        const float *values = figure->values + (size_t)row * (size_t)columns;
        unsigned char *pixels =
            picture->pixels + (size_t)(figure->is_top_down ? row : figure->rows - 1 - row) * (size_t)columns;
        for (int column = 0; column < columns; column++) {
            const float level = (values[column] - low) * gain + 0.5F;
            pixels[column] = (unsigned char)(level >= 255 ? 255 : level > 0 ? level : 0);
        }
    }
}

static void embed_image(struct html *html, const struct figure *figure, const struct frame *frame)
{
    struct picture picture;
    struct palette palette;
    struct error ignored; /* the only failure is out of memory, which html->has_failed records */
    unsigned char *bytes = NULL;
    size_t count = 0;
    fill_palette(figure->shading, &palette);
    bool ok = picture_create(figure->columns, figure->rows, &picture, &ignored);
    if (ok) {
        shade(figure, &picture);
        ok = picture_encode_png(&picture, figure->shading == SHADING_GREY ? NULL : &palette, &bytes, &count,
                                &ignored);
    }
    picture_free(&picture);
    html->has_failed |= !ok;
    /* Enlarge without interpolation, so that the browser's smoothing is not mistaken for blur in the volume.
     */
    const bool is_enlarged = figure->columns <= frame->width && figure->rows <= frame->height;
    html_markup(html,
                "<image%s x=\"%d\" y=\"%d\" width=\"%.2f\" height=\"%.2f\" preserveAspectRatio=\"none\" "
                "href=\"data:image/png;base64,",
                is_enlarged ? " class=\"sharp\"" : "", SVG_LEFT, SVG_TOP, frame->width, frame->height);
    html_base64(html, bytes, count);
    html_markup(html, "\"/>\n");
    free(bytes);
}

static void draw_marks(struct html *html, const struct figure *figure, const struct frame *frame)
{
    /* A nested <svg> clips the marks to the image. */
    html_markup(html,
                "<svg x=\"%d\" y=\"%d\" width=\"%.2f\" height=\"%.2f\" viewBox=\"%d %d %.2f %.2f\">"
                "<g fill=\"none\" stroke=\"#ffb000\">",
                SVG_LEFT, SVG_TOP, frame->width, frame->height, SVG_LEFT, SVG_TOP, frame->width,
                frame->height);
    for (const struct figure_mark *mark = figure->marks; mark < figure->marks + figure->mark_count; mark++) {
        const double x1 = frame_x(frame, mark->from[0]), y1 = frame_y(frame, mark->from[1]),
                     x2 = frame_x(frame, mark->to[0]), y2 = frame_y(frame, mark->to[1]);
        if (mark->kind == FIGURE_BOX)
            html_markup(html, "<path stroke-opacity=\".6\" d=\"M%.2f %.2fH%.2fV%.2fH%.2fZ\"/>", x1, y1, x2,
                        y2, x1);
        else
            html_markup(html,
                        "<line stroke-dasharray=\"7 4\" x1=\"%.2f\" y1=\"%.2f\" x2=\"%.2f\" y2=\"%.2f\"/>",
                        x1, y1, x2, y2);
    }
    html_markup(html, "</g></svg>\n");
}

static void draw_scale_bar(struct html *html, double units_per_mm, double top)
{
    const double bar_mm = svg_round_length(110 / units_per_mm);
    html_markup(html, "<rect class=\"scale\" x=\"%d\" y=\"%.1f\" width=\"%.2f\" height=\"5\"/>", SVG_LEFT,
                top + 4, bar_mm * units_per_mm);
    svg_text(html, SVG_LEFT, top + 23, "start",
             bar_mm < 1 ? text_short("%g \u00B5m", 1000 * bar_mm).text : text_short("%g mm", bar_mm).text);
}

static struct short_text level_text(double value)
{
    return text_short(fabs(value) >= 100 && fabs(value) < 1e6 ? "%.0f" : "%.3g", value + 0.0);
}

static void draw_colour_bar(struct html *html, const struct figure *figure, double top)
{
    const int left = SVG_LEFT + SVG_INNER_WIDTH - KEY_WIDTH, step = 5;
    struct palette palette;
    fill_palette(figure->shading, &palette);
    /* Each step of the colour bar is drawn to the bar's end, so that no gaps show between steps. */
    for (int x = 0; x < KEY_WIDTH; x += step) {
        const unsigned char *colour = palette.colours[x * (PICTURE_SHADES - 1) / (KEY_WIDTH - step)];
        html_markup(html, "<path d=\"M%d %.1fh%dv8H%dZ\" fill=\"#%02x%02x%02x\"/>", left + x, top + 2,
                    KEY_WIDTH - x, left + x, colour[0], colour[1], colour[2]);
    }
    html_markup(html, "<path class=\"rule\" d=\"M%d %.1fh%dv8H%dZ\"/>\n", left, top + 2, KEY_WIDTH, left);
    html_markup(html, "<g class=\"window\" data-low=\"%.9g\" data-high=\"%.9g\">", figure->window[0],
                figure->window[1]);
    svg_text(html, left + KEY_WIDTH / 2.0, top + 23, "middle", figure->unit);
    svg_text(html, left, top + 23, "start", level_text(figure->window[0]).text);
    svg_text(html, left + KEY_WIDTH, top + 23, "end", level_text(figure->window[1]).text);
    html_markup(html, "</g>\n");
}

struct figure_axis figure_axis_of(const struct grid *grid, int axis, struct span voxels)
{
    static const char *const LABELS[] = {"x (mm)", "y (mm)", "z (mm)"};
    return (struct figure_axis){LABELS[axis], grid_position_mm(grid, axis, voxels.first - 0.5),
                                grid_position_mm(grid, axis, span_end(voxels) - 0.5), 1};
}

static double length_mm_of(const struct figure_axis *axis)
{
    return fabs(axis->last - axis->first) * (axis->unit_mm > 0 ? axis->unit_mm : 1);
}

void html_figure(struct html *html, const struct figure *figure)
{
    const double width_mm = length_mm_of(&figure->across), height_mm = length_mm_of(&figure->along);
    const double units_per_mm = SVG_INNER_WIDTH / fmax(width_mm, height_mm);
    const struct frame frame = {fmax(width_mm * units_per_mm, THINNEST),
                                fmax(height_mm * units_per_mm, THINNEST),
                                figure->across.first,
                                figure->across.last,
                                figure->is_top_down ? figure->along.last : figure->along.first,
                                figure->is_top_down ? figure->along.first : figure->along.last};
    const double key_top = SVG_TOP + frame.height + SVG_AXIS_HEIGHT;
    svg_begin(html, figure->id, key_top + KEY_HEIGHT);
    embed_image(html, figure, &frame);
    if (figure->mark_count)
        draw_marks(html, figure, &frame);
    svg_axes(html, &frame, figure->across.label, figure->along.label, AXES_PLAIN);
    draw_scale_bar(html, units_per_mm, key_top);
    draw_colour_bar(html, figure, key_top);
    svg_end(html, figure->caption);
}

struct batch {
    const struct figure *figures;
    struct html *parts;
};

static bool draw_part(void *context, int index, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct batch *batch = context;
    html_figure(&batch->parts[index], &batch->figures[index]);
    return true;
}

void html_figures(struct html *html, const struct figure *figures, int count, struct pool *pool)
{
    struct batch batch = {figures, calloc((size_t)count + 1, sizeof *batch.parts)};
    struct error ignored;
    html->has_failed |= !batch.parts || !pool_run(pool, draw_part, &batch, count, &ignored);
    for (int i = 0; batch.parts && i < count; i++) {
        html_append(html, &batch.parts[i]);
        html_free(&batch.parts[i]);
    }
    free(batch.parts);
}
