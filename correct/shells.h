/* Tells the sample's shells from faulty columns. A layer or a wall that is round about the axis stands still
 * in the views, as a fault does, but it shows at the same distance on both sides of the axis.
 *
 * A `profile` is attenuation across the detector, and `axis` the column in it where the axis appears. */
#ifndef FDK_CORRECT_SHELLS_H
#define FDK_CORRECT_SHELLS_H

/* Uses up a profile, and gives its fine detail, cut off so that no single wall or stripe outweighs the rest.
 */
void shells_take_detail(float *profile, int count, float *detail);

/* Less than a full turn shows shells that lie a little off the axis as mirrored about another column. Returns
 * how far that is from the axis, or 0 if the detail is not clearly mirrored. */
double shells_find_shift(const float *detail, int count, double axis);

/* Fades `pattern` out along the stretches where `detail` is mirrored. */
void shells_spare_stretches(const float *detail, int count, double axis, float *pattern);

/* The same, where the pattern itself is mirrored. */
void shells_spare_pattern(float *pattern, int count, double axis, float *scratch);

/* Clears each run in `stripes` that the profile has on the other side of the axis too. Where the detector
 * lacks that side, it clears them all if `detail` shows a layered sample; `detail` may be NULL. */
void shells_spare_stripes(const float *profile, const float *detail, int count, double axis, float *stripes);

#endif
