/*
 * Finds the ELF files in an archive and in the archives inside it, in one pass. Each is copied to
 * a memfd, so no member's name ever reaches the file system.
 */
#ifndef ARCHIVE_WALK_H
#define ARCHIVE_WALK_H

#include "base/bounds.h"
#include "base/file.h"

/* Where a member lies. It lasts only during the call that it is passed to. */
struct place {
	/* Its own path is the last; before it come those of the nested archives that hold it. */
	const char *paths[LIMIT_ARCHIVE_NESTING + 1];
	size_t depth;	/* how many there are; 0 for the input itself */
	size_t ordinal; /* counts the ELF files, and is the same in each walk of an input */
};

/* A callback that returns false ends the walk, which is then no failure. */
struct visitor {
	/* May be NULL. If it returns false, `elf` is not called for this ordinal. */
	bool (*wants)(struct visitor *visitor, size_t ordinal);
	/*
	 * Takes over the descriptor. Unless is_verified, a checksum that covers the file is still
	 * to come, and a call of `verdict` will tell.
	 */
	bool (*elf)(struct visitor *visitor, const struct place *place, int fd, bool is_verified);
	/* The rest may be NULL. This is for all ELF files from `first` on that have had none. */
	void (*verdict)(struct visitor *visitor, size_t first, bool is_intact);
	/* Another name of the ELF file at place->ordinal. */
	bool (*link)(struct visitor *visitor, const struct place *place);
	/*
	 * A member that cannot be read, or an archive that lacks a layer or has unknown data after
	 * its end, whose ELF files are sound all the same. With is_harmless it is an archive
	 * among the files that a package or image installs, such as a test's input, and no part of
	 * its structure.
	 */
	bool (*fault)(struct visitor *visitor, const struct place *place,
		      const struct deltac_error *err, bool is_harmless);

	unsigned int threads; /* that a decompressor may use */
	size_t other_files; /* the walk counts here those that are neither ELF files nor archives */
};

/* Fails if the input itself is damaged, past a limit, or no archive (DELTAC_WRONG_TYPE). */
bool walk_archive(int fd, const char *name, struct visitor *visitor, struct deltac_error *err);

#endif
