/* An ELF file together with its own unwind tables. */
#ifndef ELF_BINARY_H
#define ELF_BINARY_H

#include "elf/frames.h"
#include "elf/gotable.h"

struct binary {
	struct image image;
	frame_vec frames;
	struct go_table go;
};

/* The file stays the caller's. A zeroed binary may be closed, and one that failed to open. */
bool binary_open(struct binary *binary, const struct file *file, struct deltac_error *err);
void binary_close(struct binary *binary);

#endif
