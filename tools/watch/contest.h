/*
 * Decides between a file and the table that is loaded under its ID. An ID hashes only
 * a file's two ends, so anyone can make a file that has the ID of a system binary. A
 * file that only root can write therefore never depends on another's table, nor yields to it.
 */
#ifndef WATCH_CONTEST_H
#define WATCH_CONTEST_H

#include "compile/compile.h"
#include "pins/inodes.h"
#include "store/watched.h"

enum contest {
	CONTEST_SHARE,	 /* the loaded table serves the file too */
	CONTEST_IMPROVE, /* it is for the same contents, and the new one replaces it */
	CONTEST_WIN,	 /* it is another file's, and gives way */
	CONTEST_TIE,	 /* it is another file's, and gives way if no process maps that */
	CONTEST_LOSE,
};

static inline uint8_t flags_of_trust(enum trust trust)
{
	return trust == TRUST_NONE	  ? LOADED_UNTRUSTED
	       : trust == TRUST_CONTAINER ? LOADED_CONTAINED
					  : 0;
}

/* What was loaded by hand ranks above all that the watcher finds. */
static inline int trust_of_loaded(const struct loaded_file *loaded)
{
	if (!(loaded->flags & LOADED_BY_WATCH))
		return TRUST_HOST + 1;
	if (loaded->flags & LOADED_UNTRUSTED)
		return TRUST_NONE;
	return loaded->flags & LOADED_CONTAINED ? TRUST_CONTAINER : TRUST_HOST;
}

/* `rank` is the blob_rank of the table that the file has or would get. */
static inline enum contest contest_with(const struct loaded_file *loaded,
					const struct deltac_inode *entry, enum trust own,
					uint32_t rank)
{
	int trust = (int)own - trust_of_loaded(loaded);

	if (!inode_has_digests_of(entry, loaded))
		return trust < 0 ? CONTEST_LOSE : trust ? CONTEST_WIN : CONTEST_TIE;
	if (!(loaded->flags & LOADED_HAS_DIGESTS) || trust > 0 ||
	    (!trust && rank > blob_rank(loaded->sources, loaded->revision)))
		return CONTEST_IMPROVE;
	return CONTEST_SHARE;
}

/* The rank of what this release compiles with inference. */
static inline uint32_t full_rank(void)
{
	return blob_rank(SOURCE_BIT(DELTAC_FROM_INFERENCE), COMPILER_REVISION);
}

#endif
