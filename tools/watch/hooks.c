/* Loads and attaches watch.bpf.c, and turns its mmap events and the misses into requests. */
#include "watch/hooks.h"

#include <stdio.h>

#include "load/kernel_types.h"
#include "watch/records.h"

/* More than the rings hold, but a flood of events must not keep the watcher from its jobs. */
#define MAX_DRAINED 8192

/* From hooks_object.S. */
extern const char hooks_object[], hooks_object_end[];

static int pass_on(struct hooks *hooks, struct request *request)
{
	if (request)
		hooks->take(hooks->context, request);
	return ++hooks->taken < MAX_DRAINED ? 0 : -EAGAIN;
}

static int take_mmap_event(void *hooks, void *record, size_t size)
{
	const struct mmap_event *event = record;
	struct request request = {
		.id = event->id,
		.pid = (pid_t)event->pid,
		.parent = (pid_t)event->parent,
		.address = event->address,
		.page_offset = event->page_offset,
		.user = event->user,
		.path = path_join_upwards(event->names, size - offsetof(struct mmap_event, names)),
		.root_size = event->inside ? event->size - event->inside : 0,
		.urgency = URGENCY_SEEN,
	};

	return pass_on(hooks, &request);
}

static int take_miss(void *context, void *record, size_t size)
{
	struct request request = { .urgency = URGENCY_MISSED };
	const struct deltac_miss *miss = record;
	struct hooks *hooks = context;
	struct stat process;
	char path[32];

	if (size < sizeof(*miss))
		return pass_on(hooks, NULL);
	for (size_t i = 0; i < DELTAC_MISS_PIDS; i++)
		if (miss->pids[i].pid_namespace == hooks->pid_namespace)
			request.pid = (pid_t)miss->pids[i].pid;
	request.id = (struct inode_id){ miss->key, miss->state };
	request.address = miss->address;
	request.page_offset = miss->key.page_offset;
	request.doubts_entry = miss->has_entry;
	snprintf(path, sizeof(path), "/proc/%d", request.pid);
	request.user = stat(path, &process) == 0 ? process.st_uid : (uid_t)-1;
	return pass_on(hooks, request.pid ? &request : NULL);
}

/* The IDs that the hook reports must be those of /proc. */
static bool find_namespace(struct hooks *hooks, struct deltac_error *err)
{
	char self[16] = "";
	struct stat status;

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid())
		return fail(
			err, DELTAC_MISMATCH,
			"/proc is not that of this PID namespace: mount one, as `unshare --mount-proc` does");
	if (stat("/proc/self/ns/pid", &status) != 0)
		return fail_errno(err, "cannot read /proc/self/ns/pid");
	hooks->pid_namespace = status.st_ino;
	return true;
}

static struct bpf_program *program_named(const struct hooks *hooks, const char *name)
{
	return bpf_object__find_program_by_name(hooks->object, name);
}

static bool share(const struct hooks *hooks, const struct map *map)
{
	return bpf_map__reuse_fd(bpf_object__find_map_by_name(hooks->object, map->name), map->fd) ==
	       0;
}

static bool attach(struct hooks *hooks, const struct pins *pins)
{
	const struct hook_globals globals = { .pid_namespace = hooks->pid_namespace };
	scoped_fd int types_fd = -1;

	hooks->object =
		open_with_kernel_types(hooks_object, hooks_object_end - hooks_object, &types_fd);
	if (!hooks->object || !share(hooks, &pins->maps[MAP_OUTER]) ||
	    !share(hooks, &pins->maps[MAP_INODES]) || bpf_object__load(hooks->object) != 0)
		return false;
	hooks->seen_fd = bpf_object__find_map_fd_by_name(hooks->object, "seen");
	hooks->globals_fd = bpf_object__find_map_fd_by_name(hooks->object, "globals");
	return bpf_map_update_elem(hooks->globals_fd, &(uint32_t){ 0 }, &globals, BPF_ANY) == 0 &&
	       (hooks->mmaps = bpf_program__attach(program_named(hooks, "on_mmap"))) &&
	       (hooks->scan = bpf_program__attach_iter(program_named(hooks, "count_vma"), NULL));
}

bool hooks_open(struct hooks *hooks, const struct pins *pins, struct deltac_error *err)
{
	if (!find_namespace(hooks, err))
		return false;
	if (!attach(hooks, pins))
		return fail_program(err, "cannot attach its BPF code");
	hooks->rings =
		ring_buffer__new(bpf_object__find_map_fd_by_name(hooks->object, "mmap_events"),
				 take_mmap_event, hooks, NULL);
	return (hooks->rings &&
		ring_buffer__add(hooks->rings, pins->maps[MAP_MISSES].fd, take_miss, hooks) == 0) ||
	       fail_errno(err, "cannot map a ring buffer");
}

void hooks_close(struct hooks *hooks)
{
	ring_buffer__free(hooks->rings);
	bpf_link__destroy(hooks->mmaps);
	bpf_link__destroy(hooks->scan);
	bpf_object__close(hooks->object);
}

int hooks_fd(const struct hooks *hooks)
{
	return ring_buffer__epoll_fd(hooks->rings);
}

void hooks_drain(struct hooks *hooks)
{
	hooks->taken = 0;
	ring_buffer__consume(hooks->rings);
}

static struct hook_globals read_globals(const struct hooks *hooks)
{
	struct hook_globals globals = { 0 };

	bpf_map_lookup_elem(hooks->globals_fd, &(uint32_t){ 0 }, &globals);
	return globals;
}

uint64_t hooks_lost(const struct hooks *hooks)
{
	return read_globals(hooks).lost;
}

bool hooks_scan_vmas(const struct hooks *hooks, struct deltac_error *err)
{
	scoped_fd int iterator = bpf_iter_create(bpf_link__fd(hooks->scan));
	ssize_t got;
	char none;

	/* The program writes nothing. The kernel pauses after each million VMAs. */
	do
		got = iterator < 0 ? -1 : read(iterator, &none, 1);
	while (got < 0 && iterator >= 0 && errno == EAGAIN);
	return got == 0 || fail_errno(err, "cannot list the mappings of all processes");
}

uint64_t hooks_now_ns(const struct hooks *hooks)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	bpf_prog_test_run_opts(bpf_program__fd(program_named(hooks, "read_clock")), &options);
	return read_globals(hooks).now_ns;
}

static struct seen_inode read_seen(const struct hooks *hooks, const struct deltac_inode_key *key)
{
	struct seen_inode seen = { 0 };

	bpf_map_lookup_elem(hooks->seen_fd, &(uint64_t){ deltac_inode_key_hash(key) }, &seen);
	return seen;
}

uint64_t hooks_last_use_ns(const struct hooks *hooks, const struct deltac_inode_key *key)
{
	return read_seen(hooks, key).used_ns;
}

/* The record is written whole, and a use that the hook notes meanwhile must not be undone. */
void hooks_note_refusals(const struct hooks *hooks, const struct inode_id *id, uint32_t refusals,
			 uint64_t duration_ns)
{
	uint64_t now_ns = hooks_now_ns(hooks);
	const struct seen_inode seen = {
		.used_ns = now_ns,
		.state_hash = deltac_inode_state_hash(&id->state),
		.quiet_until_ns = now_ns + MIN(duration_ns, UINT64_MAX - now_ns),
		.refusals = refusals,
		.page_offset = read_seen(hooks, &id->key).page_offset,
	};

	bpf_map_update_elem(hooks->seen_fd, &(uint64_t){ deltac_inode_key_hash(&id->key) }, &seen,
			    BPF_ANY);
}

void hooks_keep_quiet(const struct hooks *hooks, const struct inode_id *id, uint64_t duration_ns)
{
	hooks_note_refusals(hooks, id, hooks_refusals(hooks, id), duration_ns);
}

uint32_t hooks_refusals(const struct hooks *hooks, const struct inode_id *id)
{
	struct seen_inode seen = read_seen(hooks, &id->key);

	return seen.state_hash == deltac_inode_state_hash(&id->state) ? seen.refusals : 0;
}

bool hooks_keeps_quiet(const struct hooks *hooks, const struct inode_id *id)
{
	struct seen_inode seen = read_seen(hooks, &id->key);

	return seen.state_hash == deltac_inode_state_hash(&id->state) &&
	       seen.quiet_until_ns > hooks_now_ns(hooks) + MMAP_EVENT_INTERVAL_NS;
}

bool hooks_ignores(const struct hooks *hooks, const struct inode_id *id)
{
	struct seen_inode seen = read_seen(hooks, &id->key);

	return seen.state_hash == deltac_inode_state_hash(&id->state) &&
	       seen.quiet_until_ns == QUIET_UNTIL_CHANGED && !seen.refusals;
}
