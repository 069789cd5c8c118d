/*
 * Finds the separate debug file of a binary. A struct debug_file owns the open file and its
 * image until debug_file_close.
 */
#ifndef ELF_DEBUGFILE_H
#define ELF_DEBUGFILE_H

#include <limits.h>

#include "elf/image.h"

struct debug_search {
	string_vec dirs; /* searched first */
	/*
	 * If set, the binary lies in a staging tree that will be installed at /. The tree's
	 * /usr/lib/debug is searched instead of the host's, and symbolic links may lead only
	 * into the tree or `dirs`.
	 */
	const char *root;
	bool host_only; /* do not look in the container that a binary comes from */
	/* If set, no path is opened: the only candidate is this file, unless its fd is -1. */
	const struct file *only;
};

struct debug_file {
	bool is_open;
	bool is_from_container;
	bool has_refused; /* the search met a file that is damaged, or not that of the binary */
	bool has_misfit;  /* the search refused a file for its layout */
	char path[PATH_MAX];
	struct file file;
	struct image image;
	uint64_t shift; /* add it to any address from this file, to get the binary's */
};

/*
 * Searches by build ID and then by .gnu_debuglink, for a debug file in which `pick` finds a
 * section. For a binary in a container, the standard places are looked up under the container's
 * root. Returns false if there is none, and warns of candidates that are damaged, belong to
 * another binary or do not fit its layout.
 */
bool debug_file_find(struct debug_file *found, const struct image *binary,
		     const struct debug_search *search,
		     const Elf64_Shdr *(*pick)(const struct image *), warning_sink *warn);
/* Opens the host's debug file for a build ID, without reading it. */
bool debug_file_open_unread(struct file *file, const struct build_id *id,
			    const struct debug_search *search);
/* A zeroed value may be closed. */
void debug_file_close(struct debug_file *found);

/* What a binary's .gnu_debuglink says of its debug file. */
struct debug_link {
	char name[NAME_MAX + 1]; /* "": the binary has no such section */
	uint32_t crc;
};

struct debug_link debug_link_of(const struct image *binary);
/* Computes the CRC that a link to this file holds. False if the file cannot be read. */
bool debug_file_crc(const struct file *file, uint32_t *crc);

#endif
