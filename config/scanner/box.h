/* The volume that a scanner's file asks for, and how it follows the config's own keys. */
#ifndef FDK_CONFIG_SCANNER_BOX_H
#define FDK_CONFIG_SCANNER_BOX_H

#include "config/scanner/import.h"

/* Multiplies the voxel by `factor`, and keeps the box's extent. */
void box_coarsen(struct grid *box, double factor);

/* The box keeps its place and extent under another voxel or projections.bin. `own` holds those keys as the
 * config writes them, and zeros otherwise. */
void box_adapt(const struct config *own, struct import *import);

#endif
