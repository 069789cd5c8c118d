/*
 * Finds the code at an address among a process's own entries, and then among its ancestors'.
 *
 * A forked process has the code that its parent had at the fork. Often it is not known on which
 * side of the fork an entry was written: a perf map has no times, and /proc gives a process's
 * start only to a tick. Then the code's bytes in the two processes decide.
 */
#include <string.h>

#include "jit/jit.h"

#define MAX_COMPARED_BYTES 16384
/* BEAM begins each Erlang process's stack with this return address, and a null frame pointer. */
#define ERLANG_ROOT "erts_beamasm:normal_exit/0"

enum comparison {
	NOT_COMPARED,
	SAME_BYTES,
	OTHER_BYTES,
};

struct entry {
	const struct jit *owner;
	const struct jit_source *source;
	const struct jit_block *block; /* NULL if there is none */
	/* Without a block: one may be among the entries that were dropped, or never read. */
	bool may_be_missing;
	uint64_t since_ns;
};

/* The key of jit->compared. */
struct compared_block {
	uint64_t start, time_ns;
	uint32_t size;
	pid_t owner;
};

static const char *name_of(const struct entry *entry, const struct jit_block *block)
{
	return block ? jit_log_name(&entry->source->log, block) : NULL;
}

typedef const struct jit_block *block_finder(const struct jit_log *log, uint64_t address,
					     uint64_t time_ns);

static struct entry find_own(const struct jit *jit, block_finder *find, uint64_t address,
			     uint64_t time_ns)
{
	const struct jit_source *sources[] = { &jit->events, &jit->dump, &jit->map };
	struct entry entry = { .owner = jit };

	for (size_t i = 0; !entry.block && i < ARRAY_LEN(sources); i++) {
		bool is_cut = sources[i]->is_cut && time_ns >= sources[i]->cut_ns;

		entry.source = sources[i];
		entry.block = is_cut ? NULL : find(&sources[i]->log, address, time_ns);
		entry.may_be_missing |= is_cut || sources[i]->log.dropped;
		entry.since_ns = entry.block ? entry.block->time_ns
				 : is_cut    ? MAX(entry.since_ns, sources[i]->cut_ns)
					     : entry.since_ns;
	}
	return entry;
}

/* Code in shared memory changes for all that map it, also after a fork. */
static bool may_be_shared(const struct jit *jit, uint64_t address)
{
	vec_each (range, &jit->in_files)
		if (address >= range->start && address < range->end)
			return true;
	return false;
}

/* The nearest ancestor's last entry that may be this process's. `child` is that ancestor's. */
static struct entry find_candidate(const struct jit **child, uint64_t address, uint64_t time_ns,
				   bool is_shared)
{
	for (; (*child)->parent; *child = (*child)->parent) {
		struct entry entry = find_own((*child)->parent, jit_log_at, address,
					      is_shared ? time_ns : (*child)->fork.latest_ns);

		if (entry.block || entry.may_be_missing)
			return entry;
	}
	return (struct entry){ 0 };
}

static bool precedes_fork(const struct jit_block *block, const struct jit *child)
{
	return block->latest_ns <= child->fork.earliest_ns;
}

static struct compared_block key_of(const struct entry *entry)
{
	return (struct compared_block){ entry->block->start, entry->block->time_ns,
					entry->block->size, entry->owner->pid };
}

static enum comparison comparison_of(const struct jit *jit, const struct entry *entry)
{
	struct compared_block key = key_of(entry);
	uint32_t number = jit->comparisons.len ? intern_find(&jit->compared, &key) : INTERN_NONE;

	return number == INTERN_NONE ? NOT_COMPARED : jit->comparisons.at[number];
}

static bool read_code(pid_t pid, uint64_t address, uint8_t *to, size_t size)
{
	scoped_fd int fd = process_open_memory(pid);

	return fd >= 0 && pread(fd, to, size, (off_t)address) == (ssize_t)size;
}

static enum comparison compare_code(const struct jit *jit, const struct entry *entry)
{
	size_t size = MIN(entry->block->size, MAX_COMPARED_BYTES);
	uint8_t ours[MAX_COMPARED_BYTES], theirs[MAX_COMPARED_BYTES];

	if (!read_code(jit->pid, entry->block->start, ours, size) ||
	    !read_code(entry->owner->pid, entry->block->start, theirs, size))
		return NOT_COMPARED;
	return memcmp(ours, theirs, size) == 0 ? SAME_BYTES : OTHER_BYTES;
}

void jit_check_inherited(struct jit *jit, uint64_t address, uint64_t time_ns)
{
	const struct jit *child = jit;
	struct compared_block key;
	struct entry entry;
	bool is_shared;

	if (!jit->parent)
		return;
	if (!jit->was_read)
		jit_read(jit);
	is_shared = may_be_shared(jit, address);
	entry = find_candidate(&child, address, time_ns, is_shared);
	if (!entry.block || (!is_shared && precedes_fork(entry.block, child)))
		return;
	key = key_of(&entry);
	jit->compared.item_size = sizeof(key);
	if (vec_reserve(&jit->comparisons, 1) &&
	    intern_add(&jit->compared, &key) == jit->comparisons.len)
		jit->comparisons.at[jit->comparisons.len++] = compare_code(jit, &entry);
}

/* For an entry from either side of the fork, the block that the child has; or NULL. */
static const struct jit_block *settle_doubt(const struct entry *entry, const struct jit *child,
					    uint64_t address, enum comparison comparison)
{
	const struct jit_log *log = &entry->source->log;
	const struct jit_block *former = jit_log_before(log, address, entry->block);
	bool is_only = former ? strcmp(name_of(entry, former) ?: "",
				       name_of(entry, entry->block) ?: "") == 0
			      : !log->dropped;
	/* Then the entry was written before the fork, or within milliseconds of it. */
	bool is_well_dated = child->fork.was_seen || entry->source->has_clock;

	/* Equal bytes do not tell two entries apart: trampolines differ only in their names. */
	if (comparison == SAME_BYTES)
		return is_only ? entry->block : NULL;
	if (!is_well_dated)
		return NULL;
	/* The parent's bytes say nothing once it has announced others. */
	if (comparison == NOT_COMPARED || jit_log_at(log, address, UINT64_MAX) != entry->block)
		return is_only ? entry->block : NULL;
	/* The parent has compiled it since, and so the child has what was there before. */
	return former && (precedes_fork(former, child) || !jit_log_before(log, address, former))
		       ? former
		       : NULL;
}

static struct entry find_inherited(const struct jit *jit, uint64_t address, uint64_t time_ns)
{
	bool is_shared = jit->parent && may_be_shared(jit, address);
	const struct jit *child = jit;
	struct entry entry = find_candidate(&child, address, time_ns, is_shared);

	if (!entry.block)
		return entry;
	if (is_shared)
		entry.block = comparison_of(jit, &entry) == SAME_BYTES ? entry.block : NULL;
	else if (!precedes_fork(entry.block, child))
		entry.block = settle_doubt(&entry, child, address, comparison_of(jit, &entry));
	return entry;
}

static struct entry find_announced(const struct jit *jit, uint64_t address, uint64_t time_ns)
{
	struct entry own = find_own(jit, jit_log_at, address, time_ns);

	return own.block || own.may_be_missing ? own : find_inherited(jit, address, time_ns);
}

struct jit_code jit_find(const struct jit *jit, uint64_t address, uint64_t time_ns)
{
	struct entry entry = find_announced(jit, address, time_ns);

	/* Code can run before it is announced. */
	if (!entry.block && !entry.may_be_missing) {
		struct entry later = find_own(jit, jit_log_after, address, time_ns);

		/* But .NET's events are on time, so this was a method that has been collected. */
		if (later.block && (later.source != &jit->events || later.block->is_listed ||
				    later.block->latest_ns <= time_ns))
			entry = later;
	}
	return (struct jit_code){ name_of(&entry, entry.block),
				  entry.block ? entry.block->start : 0, entry.since_ns };
}

void jit_find_rule(struct jit *jit, uint64_t address, uint64_t pc, uint64_t time_ns,
		   struct deltac_rule *rule)
{
	struct entry entry;
	const char *name;

	if (jit->pipe.session) {
		epilogue_find_rule(&jit->epilogues, jit->pid, pc, rule);
		return;
	}
	jit_read_dump(jit);
	jit_check_inherited(jit, address, time_ns);
	entry = find_announced(jit, address, time_ns);
	name = name_of(&entry, entry.block);
	if (!name)
		return;
	/* The names in BEAM's perf map begin with a dollar sign. */
	if (strncmp(name + (*name == '$'), ERLANG_ROOT, strlen(ERLANG_ROOT)) == 0)
		*rule = (struct deltac_rule){ .kind = DELTAC_STOP };
	else
		jitdump_find_rule(entry.source, entry.block, arch_of_host(), address, rule);
}
