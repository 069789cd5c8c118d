/*
 * The life of an inode's entry, for `load`, `watch`, `profile` and the library: identify the
 * inode, describe its contents, confirm that it has not changed meanwhile, and put the entry in a
 * pinned or private map, from which inodes_remove takes it. The vDSO's key is all zeros.
 */
#ifndef LOAD_INODE_ENTRY_H
#define LOAD_INODE_ENTRY_H

#include "compile/compile.h"
#include "load/inode_probe.h"
#include "load/loader.h"
#include "process/objects.h"

/* What the key of an embedded image has beside its inode, and else 0. */
static inline uint32_t object_page_offset(const struct object *object)
{
	return object->base ? object->mapping.file_off / getpagesize() : 0;
}

/*
 * Call this before the file is read. It waits for the clock to tick if the file is that new.
 * `page_offset` is 0, but for an embedded image.
 */
bool inode_entry_identify(struct inode_probe *probe, const struct file *file, uint32_t page_offset,
			  struct inode_id *id, struct deltac_error *err);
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
 * `warning` has a code only for a runtime whose frames cannot be read, and says why.
 */
bool inode_entry_describe(struct deltac_inode *entry, struct input *input,
			  struct deltac_error *warning, struct deltac_error *err);

/* Tells BPF programs how to find a subvolume. Does nothing for offsets that are not known. */
bool inode_entry_put_btrfs(struct inode_maps maps, const struct deltac_btrfs_offsets *offsets,
			   struct deltac_error *err);
/*
 * Puts the entry if its file is loaded, matches and may serve it, and else does nothing.
 * `private` is a private map of inodes, or NULL for the pinned one.
 */
bool inode_entry_put(const struct registry *registry, const struct map *private,
		     struct inode_record *record, struct deltac_error *err);

/* Compiles this kernel's vDSO, and puts it into native pins unless they have the same table. */
bool inode_entry_put_vdso(struct loader *loader, const struct compile_options *options,
			  struct deltac_error *err);

#endif
