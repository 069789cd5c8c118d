/*
 * Decides between a file and the table that is loaded under its ID. An ID hashes only
 * a file's two ends, so anyone can make a file that has the ID of a system binary. A
 * file that only root can write therefore never depends on another's table, nor yields to it.
 * Digests can be forged too, so between other authors pins/origin.h has the last word.
 */
#ifndef WATCH_CONFLICT_H
#define WATCH_CONFLICT_H

#include "blobfile/trust.h"
#include "compile/compile.h"
#include "pins/inodes.h"
#include "pins/origin.h"

enum resolution {
	RESOLVE_REUSE,		   /* the loaded table serves the file too */
	RESOLVE_UPGRADE,	   /* it is for the same contents, and the new one replaces it */
	RESOLVE_REPLACE,	   /* it is another file's, and gives way */
	RESOLVE_REPLACE_IF_UNUSED, /* it is another file's, and gives way if no process maps that */
	RESOLVE_REJECT,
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

/* Is it another author's table, which serves the file only if that has the same rules? */
static inline bool needs_same_rules(const struct loaded_file *loaded,
				    const struct deltac_inode *entry, uint64_t author)
{
	return author != AUTHOR_TRUSTED && inode_matches(entry, loaded) &&
	       !loaded_serves(loaded, &(struct table_origin){ .author = author });
}

/* Any copy can be compiled to match a table, unless that has rules from a debug file. */
static inline uint32_t rank_among_authors(const struct loaded_file *file)
{
	const unsigned int from_debug_file = SOURCE_BIT(DELTAC_FROM_DEBUG_FILE);

	return file->rank ? 2 * blob_rank(file->sources & ~from_debug_file, file->revision) +
				    !(file->sources & from_debug_file)
			  : 0;
}

/*
 * May the file's table take the place of another author's with other rules? The files that
 * this one has served are then judged anew.
 */
static inline bool outranks(const struct loaded_file *own, const struct loaded_file *loaded)
{
	return loaded->flags & LOADED_BY_WATCH &&
	       rank_among_authors(own) > rank_among_authors(loaded);
}

/* `own` describes the table that the file has or would get; only its origin and rank, with the
 * sources and revision, matter. */
static inline enum resolution resolve_conflict(const struct loaded_file *loaded,
					       const struct deltac_inode *entry,
					       enum trust own_trust, const struct loaded_file *own)
{
	int trust = (int)own_trust - trust_of_loaded(loaded);
	bool has_digests = inode_matches(entry, loaded);

	if (!has_digests || !loaded_serves(loaded, &own->origin)) {
		if (has_digests && (own_trust == TRUST_HOST || outranks(own, loaded)))
			return RESOLVE_REPLACE;
		return trust < 0 ? RESOLVE_REJECT
		       : trust	 ? RESOLVE_REPLACE
				 : RESOLVE_REPLACE_IF_UNUSED;
	}
	if (trust > 0 || (!trust && own->rank > blob_rank(loaded->sources, loaded->revision)))
		return RESOLVE_UPGRADE;
	return RESOLVE_REUSE;
}

/* The table that this release would compile when idle, in the place of the loaded one. */
static inline struct loaded_file full_table(const struct loaded_file *loaded, uint64_t author)
{
	uint8_t sources = loaded->sources | SOURCE_BIT(DELTAC_FROM_INFERENCE) | SOURCES_THOROUGH;

	return (struct loaded_file){ .rank = blob_rank(sources, COMPILER_REVISION),
				     .revision = COMPILER_REVISION,
				     .sources = sources,
				     .origin.author = author };
}

/* Would the file's own inferred rules take the place of the table that serves it? */
static inline bool can_improve(const struct loaded_file *loaded, const struct deltac_inode *entry,
			       enum trust own_trust, uint64_t author)
{
	const struct loaded_file own = full_table(loaded, author);
	enum resolution resolution = resolve_conflict(loaded, entry, own_trust, &own);

	return own.rank > blob_rank(loaded->sources, loaded->revision) &&
	       (resolution == RESOLVE_UPGRADE || resolution == RESOLVE_REPLACE);
}

#endif
