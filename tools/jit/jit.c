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

static const struct {
	const char *file, *advice;
} runtimes[] = {
	{ "libjvm.so",
	  "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit" },
	{ "libnode.so*", "node --perf-basic-prof" },
	{ "node", "node --perf-basic-prof" },
	{ "nodejs", "node --perf-basic-prof" },
	{ "libcoreclr.so", "DOTNET_PerfMapEnabled=1 dotnet" },
	{ "beam.smp", "erl +JPperf true" },
	{ "libruby*.so*", "ruby --yjit-perf" },
};

bool mapping_is_jitdump(const struct mapping *mapping)
{
	return mapping->path && fnmatch("jit-[0-9]*.dump*", basename(mapping->path), 0) == 0;
}

void jit_open_dump(struct jit *jit, const struct mapping *mapping)
{
	struct deltac_error ignored;

	if (jit->dump_path || !mapping_open(jit->pid, mapping, &jit->dump.file, &ignored))
		return;
	jit->dump_path = strdup(mapping->path);
	jit->dump.file.path = jit->dump_path ?: "jitdump";
}

static void look_at_mappings(struct jit *jit)
{
	scoped(process_free) struct process process = { 0 };
	struct deltac_error ignored;

	process_read(&process, jit->pid, &ignored);
	vec_each (mapping, &process.mappings) {
		if (mapping_is_jitdump(mapping))
			jit_open_dump(jit, mapping);
		for (size_t i = 0; mapping->path && i < ARRAY_LEN(runtimes); i++)
			if (fnmatch(runtimes[i].file, basename(mapping->path), 0) == 0)
				jit->advice = runtimes[i].advice;
	}
}

struct jit *jit_new(pid_t pid, warning_sink *warn)
{
	struct jit *jit = malloc(sizeof(*jit));
	struct deltac_error ignored;
	struct process_ids ids;
	uint64_t ticks = process_stat_field(pid, STAT_START_TIME);

	if (!jit)
		return NULL;
	*jit = (struct jit){ pid, warn, .tmp_fd = -1, .map.file = FILE_CLOSED,
			     .dump.file = FILE_CLOSED };
	if (!process_read_ids(pid, &ids, &ignored))
		return jit;
	memcpy(jit->users, ids.users, sizeof(jit->users));
	snprintf(jit->map_name, sizeof(jit->map_name), "/tmp/perf-%d.map", ids.own_pid);
	jit->started_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
			  ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
	jit->tmp_fd = process_open_folder(pid, "/tmp");
	look_at_mappings(jit);
	return jit;
}

static void close_files(struct jit *jit)
{
	drop_fd(&jit->tmp_fd);
	file_close(&jit->map.file);
	file_close(&jit->dump.file);
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	close_files(jit);
	jit_log_free(&jit->map.log);
	jit_log_free(&jit->dump.log);
	free(jit->dump_path);
	free(jit);
}

static void give_up(const struct jit *jit, struct jit_source *source, const char *path,
		    const char *cause)
{
	warn_about(jit->warn, path, "%s JIT names of process %d: %s",
		   source->log.pieces.len ? "no more" : "no", jit->pid, cause);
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

static void follow_source(const struct jit *jit, struct jit_source *source, jit_parser *parse)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct deltac_error err;

	if (source->file.fd >= 0 && !source->has_failed && !read_source(source, parse, &err))
		give_up(jit, source, source->file.path, err.cause);
	source->read_ns = now_ns;
}

void jit_read(struct jit *jit)
{
	if (jit->tmp_fd >= 0 && !jit->map.has_failed)
		open_map(jit);
	follow_source(jit, &jit->map, perf_map_parse);
	jit->map.tail_hash = hash_tail(&jit->map);
	follow_source(jit, &jit->dump, jitdump_parse);
}

void jit_finish(struct jit *jit)
{
	jit->map.is_final = true;
	jit_read(jit);
	close_files(jit);
}

struct jit_code jit_find(const struct jit *jit, uint64_t address, uint64_t time_ns)
{
	const struct jit_log *logs[] = { &jit->dump.log, &jit->map.log };

	for (size_t i = 0; i < ARRAY_LEN(logs); i++) {
		const struct jit_piece *piece = jit_log_find(logs[i], address, time_ns);

		if (piece)
			return (struct jit_code){ (const char *)logs[i]->text.at + piece->name_at,
						  piece->start, piece->time_ns };
	}
	return (struct jit_code){ 0 };
}

void jit_find_rule(struct jit *jit, uint64_t address, uint64_t time_ns, struct deltac_rule *rule)
{
	const struct jit_piece *piece;

	follow_source(jit, &jit->dump, jitdump_parse);
	piece = jit_log_find(&jit->dump.log, address, time_ns);
	if (piece && piece->time_ns <= time_ns)
		jitdump_find_rule(&jit->dump, piece, arch_of_host(), address, rule);
}
