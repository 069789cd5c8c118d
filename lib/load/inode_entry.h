/*
 * Makes the entry for a file's inode, and for the vDSO. An entry vouches for the bytes
 * that were read for it, so the inode's state is taken before and after that reading.
 */
#ifndef LOAD_INODE_ENTRY_H
#define LOAD_INODE_ENTRY_H

#include "compile/compile.h"
#include "load/inode_probe.h"
#include "load/loader.h"

/* Call this before the file is read. It waits for the clock to tick if the file is that new. */
bool inode_entry_begin(struct inode_probe *probe, const struct file *file, struct inode_id *id,
		       struct deltac_error *err);
/* And this afterwards. It fails if the file has changed in between; or, with DELTAC_UNSUITABLE,
 * if it could change without a trace. */
bool inode_entry_confirm(struct inode_probe *probe, const struct file *file,
			 const struct inode_id *id, struct deltac_error *err);

/*
 * Sets the segments and the build ID, for an image that begins at `base` in the inode. Code past
 * DELTAC_MAX_SEGMENTS load biases is left out.
 */
void inode_entry_set_segments(struct deltac_inode *entry, const struct image *image, uint64_t base);
/*
 * Sets all that comes from the file's contents, and clears the rest. It may read all the code.
 * `warning` has a code only for an interpreter whose frames cannot be read, and says why.
 */
bool inode_entry_describe(struct deltac_inode *entry, struct input *input,
			  struct deltac_error *warning, struct deltac_error *err);

/* Compiles this kernel's vDSO, and puts it into native pins unless they have the same table. */
bool inode_entry_put_vdso(struct loader *loader, const struct compile_options *options,
			  struct deltac_error *err);

#endif
