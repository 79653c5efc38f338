#include "align/sideways.h"

static const double CLEAR_RATIO = 2;

static double line_mean(const struct stack *stack, bool is_row, int line, int slot)
{
    const int count = is_row ? stack->columns : stack->rows;
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += stack_line(stack, is_row ? i : line, is_row ? line : i)[slot];
    return sum / count;
}

/* The mean squared change of the rows' or the columns' means since the first slot. What all of them share is
 * the source's flux, and is left out. */
static double change_of(const struct stack *stack, bool is_row)
{
    const int count = is_row ? stack->rows : stack->columns;
    double total = 0;
    for (int slot = 1; slot < stack->slots.count; slot += 1 + stack->slots.count / 16) {
        double sum = 0, squares = 0;
        for (int line = 0; line < count; line++) {
            const double change = line_mean(stack, is_row, line, slot) - line_mean(stack, is_row, line, 0);
            sum += change;
            squares += change * change;
        }
        total += (squares - sum * sum / count) / count;
    }
    return total;
}

bool stack_looks_sideways(const struct stack *stack)
{
    return change_of(stack, true) > CLEAR_RATIO * change_of(stack, false);
}
