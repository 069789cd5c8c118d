/* SPDX-License-Identifier: MIT */
/* Part of perl.h: the names of a sub, of its package and of a statement's file. */
#ifndef DELTAC_PERL_NAMES_H
#define DELTAC_PERL_NAMES_H

#include <deltac/internal/runtimes/perl/layout.h>

/* In a name's `detail`: a lexical sub, which is in no package. */
#define DELTAC_PERL_IS_LEXICAL 8
/* The glob of a file is named "_<" and the path. */
#define DELTAC_PERL_FILE_PREFIX 2

/* Copies a hash key, which is how Perl holds names. A byte of flags follows its text and a NUL. */
DELTAC_GLOBAL int deltac_perl_add_key(struct deltac_iter *it, __u32 part, __u64 hek)
{
	__u32 size;

	if (!it || !(size = deltac_word_at(it, hek + DELTAC_PERL_HEK_LENGTH_AT)))
		return 0;
	hek += DELTAC_PERL_HEK_TEXT_AT;
	if (part == DELTAC_SOURCE)
		return deltac_add_text(it, part, hek + DELTAC_PERL_FILE_PREFIX,
				       size - DELTAC_PERL_FILE_PREFIX, 0);
	/* The word that ends with that byte is surely mapped. */
	return deltac_add_text(it, part, hek, size,
			       deltac_word_at(it, hek + size - 6) >> 56 & DELTAC_PERL_HVhek_UTF8
				       ? 0
				       : DELTAC_TEXT_LATIN1);
}

/* Leaves in it->word a package's name. It is in the auxiliary part, which may have several. */
DELTAC_INLINE int deltac_perl_find_package(struct deltac_iter *it, __u64 stash)
{
	__u64 aux;

	if (deltac_fetch_block(it, DELTAC_PERL_SV_VALUE_AT + 8, stash) ||
	    !(deltac_block_field(it, DELTAC_PERL_SV_FLAGS_AT) & DELTAC_PERL_SVf_OOK))
		return 0;
	aux = deltac_perl_offsets(it)->hv_aux
		      ? it->block[0] + deltac_perl_offsets(it)->hv_aux
		      : 8 * (deltac_word_at(it, it->block[0] + DELTAC_PERL_HV_MAX_AT) + 1) +
				deltac_block_field(it, DELTAC_PERL_SV_VALUE_AT);
	deltac_fetch_block(it, DELTAC_PERL_AUX_NAME_COUNT_AT + 4, aux);
	it->word = it->block[0];
	if ((__u32)deltac_block_field(it, DELTAC_PERL_AUX_NAME_COUNT_AT))
		deltac_word_at(it, it->word);
	return it->word != 0;
}

/* Returns 0 if it is no sub. A sub has its own name, or that of the glob it was first put in. */
DELTAC_INLINE int deltac_perl_add_sub(struct deltac_iter *it, __u64 cv)
{
	__u64 name, stash;

	if (!deltac_perl_read_cv(it, cv))
		return 0;
	if (deltac_block_field(it, DELTAC_PERL_CV_FLAGS_AT) & DELTAC_PERL_CVf_LEXICAL)
		it->name.detail |= DELTAC_PERL_IS_LEXICAL;
	name = deltac_block_field(it, DELTAC_PERL_CV_NAME_AT);
	stash = deltac_block_field(it, DELTAC_PERL_CV_STASH_AT);
	if (!(deltac_block_field(it, DELTAC_PERL_CV_FLAGS_AT) & DELTAC_PERL_CVf_NAMED)) {
		deltac_word_at(it, name + DELTAC_PERL_SV_VALUE_AT);
		name = deltac_word_at(it, it->word + DELTAC_PERL_GP_EFFECTIVE_AT) ?: name;
		deltac_fetch_block(it, DELTAC_PERL_GV_STASH_AT + 8, deltac_word_at(it, name));
		name = deltac_block_field(it, DELTAC_PERL_GV_NAME_AT);
		stash = deltac_block_field(it, DELTAC_PERL_GV_STASH_AT);
	}
	deltac_perl_add_key(it, DELTAC_FUNCTION, name);
	if (deltac_perl_find_package(it, stash))
		deltac_perl_add_key(it, DELTAC_SCOPE, it->word);
	return 1;
}

/* With threads a COP has the path, and without them a glob. */
DELTAC_INLINE int deltac_perl_add_file(struct deltac_iter *it, __u64 cop)
{
	if (!deltac_word_at(it, cop + DELTAC_PERL_COP_FILE_AT))
		return 0;
	if (deltac_perl_layout(it)->thread_key.address)
		return deltac_add_string(it, DELTAC_SOURCE, it->word);
	deltac_word_at(it, it->word);
	return deltac_perl_add_key(it, DELTAC_SOURCE,
				   deltac_word_at(it, it->word + DELTAC_PERL_GV_NAME_AT));
}

#endif
