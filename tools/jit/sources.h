/*
 * The two kinds of file in which a JIT compiler announces its code, as perf defines them.
 * They are read while they grow. A source owns its file and its log.
 */
#ifndef JIT_SOURCES_H
#define JIT_SOURCES_H

#include "base/cursor.h"
#include "base/file.h"
#include "jit/code.h"

struct jit_source {
	struct file file;
	struct jit_log log;
	uint64_t offset;     /* of the first byte that has not been taken */
	uint64_t read_ns;    /* when it was last read: the time of entries that have none */
	uint64_t written_ns; /* by when the bytes that are being read had been written */
	bool has_failed;     /* it has had its warning, and is read no more */
	bool is_damaged;     /* that is why */
	/* Entries that were not read may have replaced any code, from this time on. */
	bool is_cut;
	uint64_t cut_ns;

	/* For a perf map. */
	bool is_in_long_line;
	bool is_final;	    /* no more is awaited, so a line needs no newline */
	uint64_t tail_hash; /* of the bytes before the offset, which tell if it was written anew */
	/* For a jitdump. */
	bool has_clock;
	/*
	 * A forked process keeps its parent's dump, and may write to it. A record is taken if it
	 * has this process ID, or is no later than inherited_until_ns.
	 */
	bool is_inherited;
	uint32_t pid;
	uint64_t inherited_until_ns;
	struct jit_unwinding next_unwinding;
};

/*
 * Each is given some bytes from source->offset on, and moves that past the entries that it
 * has taken. The rest of the file has `left` bytes, those included.
 */
typedef bool jit_parser(struct jit_source *source, struct cursor bytes, uint64_t left,
			struct deltac_error *err);
jit_parser perf_map_parse, jitdump_parse;

struct nettrace {
	uint64_t offset;		    /* of the first byte that has not been taken */
	u32_vec load_events, listed_events; /* their metadata IDs */
	/* Those that are not in the log yet, since each thread's events come together. */
	VEC(struct jit_block) methods;
	byte_vec names;
};

void nettrace_free(struct nettrace *parser);

/* Takes whole blocks of .NET's stream of events, from parser->offset on; see eventpipe.h. */
bool nettrace_parse(struct nettrace *parser, struct cursor bytes, struct deltac_error *err);

/* Puts the methods that have been parsed into the log, in the order of their times. */
bool nettrace_commit(struct nettrace *parser, struct jit_source *source, struct deltac_error *err);

/* Sets the rule at an address of the block, unless that has no unwinding information. */
void jitdump_find_rule(const struct jit_source *source, const struct jit_block *block,
		       const struct arch *arch, uint64_t address, struct deltac_rule *rule);

#endif
