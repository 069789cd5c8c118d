/* Finds the separate debug file that belongs to a binary. */
#ifndef ELF_DEBUGFILE_H
#define ELF_DEBUGFILE_H

#include <limits.h>

#include "elf/image.h"

struct debug_search {
	string_vec dirs; /* searched first */
	/*
	 * If set, the binary lies in a tree that will be installed at /. Its own
	 * /usr/lib/debug then stands for the host's, and no link may lead out of it.
	 */
	const char *root;
	bool host_only; /* do not look in the container that a binary comes from */
};

struct debug_file {
	bool is_open;
	bool is_from_container;
	char path[PATH_MAX];
	struct file file;
	struct image image;
};

/*
 * Looks by build ID, then by .gnu_debuglink, for one that has the section that
 * `pick` returns. The places that are relative to a container's binary are
 * looked up under the container's root. Warns of those that belong to another binary.
 */
bool debug_file_find(struct debug_file *found, const struct image *binary,
		     const struct debug_search *search,
		     const Elf64_Shdr *(*pick)(const struct image *), warning_sink *warn);
/* A zeroed value may be closed. */
void debug_file_close(struct debug_file *found);

#endif
