/*
 * An ELF file together with the unwind tables that it contains. The binary owns the image and
 * its copies of the tables, and the caller owns the file.
 */
#ifndef ELF_BINARY_H
#define ELF_BINARY_H

#include "elf/frames.h"
#include "elf/gotable.h"

struct binary {
	struct image image;
	frame_vec frames;
	struct go_table go;
};

/* The file must outlive the binary. binary_close also accepts a zeroed or failed binary. */
bool binary_open(struct binary *binary, const struct file *file, struct deltac_error *err);
void binary_close(struct binary *binary);

#endif
