/* Finds a process's perf map and jitdump, checks that they are its own, and follows them. */
#include "jit/jit.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"

#define READ_BYTES (64U << 10)
/* A file's times and a process's start are both only as exact as the kernel's tick. */
#define TICK_SLACK_NS 20000000
/* A damaged record's prefix, and a load with no name and no code. */
#define MOST_BYTES_WITHOUT_ENTRY (16 + 56)
#define MAX_ANCESTORS 64

#define STAT_FLAGS 9
#define PF_FORKNOEXEC 0x40

bool mapping_is_jitdump(const struct mapping *mapping)
{
	return mapping->path && fnmatch("jit-[0-9]*.dump*", basename(mapping->path), 0) == 0;
}

void jit_open_dump(struct jit *jit, const struct mapping *mapping)
{
	bool is_inherited = jit->fork.latest_ns && strtol(basename(mapping->path) + strlen("jit-"),
							  NULL, 10) != jit->own_pid;
	struct file file = FILE_CLOSED;
	struct deltac_error ignored;

	/* A dump of its own takes the place of an inherited one. */
	if ((jit->dump_path && (is_inherited || !jit->dump.is_inherited)) ||
	    !mapping_open(jit->pid, mapping, &file, &ignored))
		return;
	file_close(&jit->dump.file);
	jit_log_free(&jit->dump.log);
	free(jit->dump_path);
	jit->dump_path = strdup(mapping->path);
	jit->dump = (struct jit_source){
		.file = file,
		.read_ns = jit->fork.earliest_ns,
		.is_inherited = is_inherited,
		.pid = jit->own_pid,
		.inherited_until_ns =
			jit->parent && jit->parent->dump_path ? 0 : jit->fork.latest_ns,
	};
	jit->dump.file.path = jit->dump_path ?: "jitdump";
}

static bool look_at_mappings(struct jit *jit)
{
	scoped(process_free) struct process process = { 0 };
	struct deltac_error ignored;

	process_read(&process, jit->pid, &ignored);
	jit->advice = jit_advice_for(&process);
	vec_each (mapping, &process.mappings) {
		if (mapping_is_jitdump(mapping))
			jit_open_dump(jit, mapping);
		if (jit->parent && mapping->inode &&
		    !vec_push(&jit->in_files, (struct range){ mapping->start, mapping->end }))
			return false;
	}
	return true;
}

static bool has_no_exec(pid_t pid)
{
	return process_stat_field(pid, STAT_FLAGS) & PF_FORKNOEXEC;
}

pid_t jit_forked_from(pid_t pid)
{
	pid_t parent = has_no_exec(pid) ? (pid_t)process_stat_field(pid, STAT_PARENT) : 0;
	struct process_start ours, theirs;
	struct deltac_error ignored;

	return parent && process_read_start(pid, &ours, &ignored) &&
			       process_read_start(parent, &theirs, &ignored) && ours.stack_top &&
			       ours.stack_top == theirs.stack_top &&
			       ours.code_start == theirs.code_start
		       ? parent
		       : 0;
}

/* Converts a time in the past from one clock to another. */
static uint64_t convert_time(uint64_t time_ns, clockid_t from, clockid_t to)
{
	uint64_t now_ns = clock_ns(from), age_ns = now_ns - MIN(now_ns, time_ns);

	now_ns = clock_ns(to);
	return now_ns - MIN(now_ns, age_ns);
}

static void find_start(struct jit *jit)
{
	uint64_t tick_ns = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	uint64_t start_ns = process_stat_field(jit->pid, STAT_START_TIME) * tick_ns;

	jit->started_ns = convert_time(start_ns, CLOCK_BOOTTIME, CLOCK_REALTIME);
	if (jit->fork.was_seen || !has_no_exec(jit->pid))
		return;
	jit->fork.earliest_ns = convert_time(start_ns, CLOCK_BOOTTIME, CLOCK_MONOTONIC);
	jit->fork.latest_ns = jit->fork.earliest_ns + tick_ns;
}

static void name_map(struct jit *jit, pid_t own_pid)
{
	jit->own_pid = own_pid;
	snprintf(jit->map_name, sizeof(jit->map_name), "/tmp/perf-%d.map", own_pid);
}

/*
 * A daemon's parent can end before its /tmp is opened. Its map is then in its child's, if they
 * are in our PID namespace. Having been missed, it has had JIT code only for a moment.
 */
static void find_ended_ancestors(const struct jit *jit)
{
	if (!jit->fork.was_seen || jit->tmp_fd < 0 || jit->own_pid != jit->pid)
		return;
	for (struct jit *up = jit->parent; up && up->tmp_fd < 0 && !up->is_finished;
	     up = up->parent) {
		name_map(up, up->pid);
		memcpy(up->users, jit->users, sizeof(up->users));
		up->started_ns = jit->started_ns - NS_PER_SECOND;
		up->tmp_fd = fcntl(jit->tmp_fd, F_DUPFD_CLOEXEC, 0);
	}
}

struct jit *jit_new_child(pid_t pid, warning_sink *warn, struct jit *parent, uint64_t forked_ns)
{
	struct jit *jit = malloc(sizeof(*jit));
	struct deltac_error ignored;
	struct process_ids ids;

	if (!jit)
		return NULL;
	*jit = (struct jit){ .pid = pid,
			     .warn = warn,
			     .references = 1,
			     .tmp_fd = -1,
			     .map = { .file = FILE_CLOSED, .read_ns = forked_ns },
			     .dump.file = FILE_CLOSED,
			     .events.file = FILE_CLOSED,
			     .pipe = { .fd = -1, .stop_fd = -1 },
			     .list = { .fd = -1, .stop_fd = -1 },
			     .fork = { forked_ns, forked_ns, forked_ns != 0 } };
	if (parent && parent->ancestors < MAX_ANCESTORS) {
		jit->parent = parent;
		jit->ancestors = parent->ancestors + 1;
		parent->references++;
	}
	if (!process_read_ids(pid, &ids, &ignored))
		return jit;
	memcpy(jit->users, ids.users, sizeof(jit->users));
	name_map(jit, ids.own_pid);
	snprintf(jit->pipe.name, sizeof(jit->pipe.name), "dotnet-diagnostic-%d-%llu-socket",
		 ids.own_pid, (unsigned long long)process_stat_field(pid, STAT_START_TIME));
	find_start(jit);
	jit->tmp_fd = process_open_folder(pid, "/tmp");
	find_ended_ancestors(jit);
	if (look_at_mappings(jit))
		return jit;
	jit_free(jit);
	return NULL;
}

struct jit *jit_new(pid_t pid, warning_sink *warn)
{
	pid_t parent_pid = jit_forked_from(pid);
	struct jit *parent = parent_pid ? jit_new(parent_pid, warn) : NULL;
	struct jit *jit = jit_new_child(pid, warn, parent, 0);

	jit_free(parent);
	return jit;
}

static void close_files(struct jit *jit)
{
	drop_fd(&jit->tmp_fd);
	file_close(&jit->map.file);
	file_close(&jit->dump.file);
	eventpipe_close(&jit->pipe);
	eventpipe_close(&jit->list);
}

void jit_free(struct jit *jit)
{
	if (!jit || --jit->references)
		return;
	close_files(jit);
	jit_free(jit->parent);
	vec_free(&jit->in_files);
	intern_free(&jit->compared);
	vec_free(&jit->comparisons);
	jit_log_free(&jit->map.log);
	jit_log_free(&jit->events.log);
	jit_log_free(&jit->dump.log);
	intern_free(&jit->unlisted);
	free(jit->epilogues.entries);
	free(jit->dump_path);
	free(jit);
}

static void give_up(const struct jit *jit, struct jit_source *source, const char *path,
		    const char *cause)
{
	warn_about(jit->warn, path, "%s JIT names of process %d: %s",
		   source->log.blocks.len ? "no more" : "no", jit->pid, cause);
	source->has_failed = true;
}

/* Why the file cannot be the process's own, or NULL. Anyone may write in /tmp. */
static const char *why_foreign(const struct jit *jit, const struct stat *status)
{
	if (!S_ISREG(status->st_mode))
		return S_ISLNK(status->st_mode) ? "it is a symbolic link" : "not a regular file";
	if (status->st_nlink > 1)
		return "it has another hard link";
	for (size_t i = 0; i < ARRAY_LEN(jit->users); i++)
		if (status->st_uid == jit->users[i])
			return NULL;
	return status->st_uid ? "it is another user's" : NULL;
}

static uint64_t hash_tail(const struct jit_source *source)
{
	char tail[256];
	size_t size = MIN(sizeof(tail), source->offset);
	ssize_t got = pread(source->file.fd, tail, size, (off_t)(source->offset - size));

	return XXH3_64bits(tail, MAX(got, 0));
}

/* A JVM writes its map anew at each request, into the same file or another. */
static void open_map(struct jit *jit)
{
	scoped_fd int fd =
		openat(jit->tmp_fd, basename(jit->map_name), O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct jit_source *map = &jit->map;
	struct deltac_error err;
	struct stat status;
	char path[32];

	/* An old file is that of an earlier process with the same ID. */
	if (fd < 0 || fstat(fd, &status) != 0 ||
	    timespec_ns(status.st_ctim) + TICK_SLACK_NS < jit->started_ns)
		return;
	if (map->file.fd >= 0 && is_same_inode(&status, &map->file.stat) &&
	    hash_tail(map) == map->tail_hash)
		return;
	file_close(&map->file);
	map->offset = map->is_in_long_line = 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (why_foreign(jit, &status))
		give_up(jit, map, jit->map_name, why_foreign(jit, &status));
	else if (!file_open(&map->file, path, &err))
		give_up(jit, map, jit->map_name, err.cause);
	map->file.path = jit->map_name;
}

static bool read_source(struct jit_source *source, jit_parser *parse, struct deltac_error *err)
{
	scoped_free byte_vec bytes = { 0 };
	uint64_t size, before;
	struct stat status;

	if (fstat(source->file.fd, &status) != 0 || (uint64_t)status.st_size <= source->offset)
		return true;
	source->file.stat = status;
	size = status.st_size;
	source->written_ns =
		MIN(convert_time(timespec_ns(status.st_ctim), CLOCK_REALTIME, CLOCK_MONOTONIC) +
			    TICK_SLACK_NS,
		    clock_ns(CLOCK_MONOTONIC));
	if (size > JIT_MAX_FILE_BYTES)
		return fail(err, DELTAC_TOO_LARGE, "it is past the limit of %llu GiB",
			    JIT_MAX_FILE_BYTES >> 30);
	while ((before = source->offset) < size) {
		if (!file_read_vec(&source->file, before, MIN(size - before, READ_BYTES), &bytes,
				   err))
			return err->code == DELTAC_TRUNCATED;
		if (!parse(source, cursor_over(bytes.at, bytes.len), size - before, err))
			return false;
		if (source->offset == before)
			break;
	}
	return true;
}

static bool has_unread_entries(const struct jit_source *source)
{
	struct stat status;

	return !source->is_damaged || fstat(source->file.fd, &status) != 0 ||
	       (uint64_t)status.st_size > source->offset + MOST_BYTES_WITHOUT_ENTRY;
}

/* The unread entries are no older than the last that was read, or else than the last reading. */
static void cut_source(struct jit_source *source)
{
	const struct jit_log *log = &source->log;

	source->is_cut = true;
	source->cut_ns = !source->has_clock ? source->read_ns
			 : log->blocks.len  ? vec_last(&log->blocks)->time_ns
					    : 0;
}

static void follow_source(const struct jit *jit, struct jit_source *source, jit_parser *parse)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	size_t dropped = source->log.dropped;
	struct deltac_error err;

	if (source->file.fd >= 0 && !source->has_failed && !read_source(source, parse, &err)) {
		give_up(jit, source, source->file.path, err.cause);
		source->is_damaged = err.code == DELTAC_CORRUPT;
	}
	if (source->log.dropped && !dropped && !source->has_failed)
		warn_about(
			jit->warn, source->file.path,
			"no names for the oldest JIT code of process %d: it is past the limit of %u entries or %u MiB of names",
			jit->pid, JIT_MAX_BLOCKS, JIT_MAX_TEXT_BYTES >> 20);
	if (source->has_failed && !source->is_cut && has_unread_entries(source))
		cut_source(source);
	source->read_ns = now_ns;
}

void jit_read_dump(struct jit *jit)
{
	follow_source(jit, &jit->dump, jitdump_parse);
}

static void read_events(struct jit *jit)
{
	struct deltac_error err;

	if (jit->events.has_failed || !*jit->pipe.name ||
	    eventpipe_read(&jit->pipe, jit->tmp_fd, jit->pid, &jit->events, &err))
		return;
	give_up(jit, &jit->events, jit->pipe.name, err.cause);
	cut_source(&jit->events);
	eventpipe_close(&jit->pipe);
}

static void read_list(struct jit *jit)
{
	struct deltac_error ignored;

	if (!eventpipe_read(&jit->list, jit->tmp_fd, jit->pid, &jit->events, &ignored) ||
	    jit->list.fd < 0)
		eventpipe_close(&jit->list);
}

bool jit_has_rules(const struct jit *jit)
{
	return jit->dump.file.fd >= 0 || jit->pipe.session;
}

void jit_read(struct jit *jit)
{
	for (; jit && !jit->is_finished; jit = jit->parent) {
		if (jit->tmp_fd >= 0 && !jit->map.has_failed)
			open_map(jit);
		follow_source(jit, &jit->map, perf_map_parse);
		jit->map.tail_hash = hash_tail(&jit->map);
		jit_read_dump(jit);
		read_events(jit);
		if (jit_awaits_list(jit))
			read_list(jit);
		jit->was_read = true;
	}
}

void jit_want_name(struct jit *jit, uint64_t address)
{
	const uint32_t known = jit->unlisted.count;

	jit->unlisted.item_size = sizeof(address);
	if (jit->pipe.fd < 0 || jit_find(jit, address, UINT64_MAX).name ||
	    intern_add(&jit->unlisted, &address) != known || jit_awaits_list(jit))
		return;
	jit->list = (struct eventpipe){ .fd = -1, .stop_fd = -1, .only_lists = true };
	memcpy(jit->list.name, jit->pipe.name, sizeof(jit->list.name));
	read_list(jit);
}

void jit_finish(struct jit *jit)
{
	eventpipe_close(&jit->list);
	read_events(jit);
	eventpipe_stop(&jit->pipe, jit->tmp_fd, jit->pid);
	jit->map.is_final = jit->events.is_final = true;
	jit_read(jit);
	close_files(jit);
	jit->is_finished = true;
}
