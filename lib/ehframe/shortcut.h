/*
 * A faster way through the FDEs that compilers write, which gives the same rows as
 * interpret_fde. It owns nothing: what it learns is kept in the row writer's caches.
 */
#ifndef EHFRAME_SHORTCUT_H
#define EHFRAME_SHORTCUT_H

#include "ehframe/interpret.h"

/*
 * Adds the FDE's rows to the writer's table. Returns false, having added none, if the FDE is
 * damaged or unusual, and so needs interpret_fde.
 */
bool shortcut_fde(struct interpreter *in, const struct fde *fde, const struct frame_state *initial);

#endif
