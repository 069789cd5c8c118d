/* Shows files to the watcher in batches, and polls the pins for them. */
#include "wrap/prefetch.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "pins/watch_status.h"
#include "wrap/needed.h"

#define BACKLOG_BATCH 32
#define POLL_US 1000
/* A watcher that takes this long for a file may be stopped, or serve another PID namespace. */
#define FILE_TIMEOUT_NS (3 * NS_PER_SECOND)

struct shown_file {
	struct inode_id id;
	void *page; /* through which the watcher can open it */
};

struct batch {
	struct prefetcher *prefetcher;
	VEC(struct shown_file) files;
};

static bool is_settled(const struct pins *pins, const struct inode_id *id)
{
	struct deltac_inode entry;
	struct refusal refusal;

	return (inodes_find(&pins->maps[MAP_INODES], &id->key, &entry) &&
		deltac_inode_is_unchanged(&entry.state, &id->state)) ||
	       (refusal_find(pins, &id->key, &refusal) && refusal.policy != RETRY_WHEN_FOUND &&
		deltac_inode_is_unchanged(&refusal.state, &id->state));
}

static void show(void *context, const struct file *file)
{
	struct batch *batch = context;
	struct shown_file shown = {
		.page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file->fd, 0),
	};

	if (shown.page != MAP_FAILED &&
	    (!inode_probe_read(&batch->prefetcher->probe, file, &shown.id,
			       &(struct deltac_error){ 0 }) ||
	     !vec_push(&batch->files, shown)))
		munmap(shown.page, 1);
}

static void finish_batch(struct batch *batch)
{
	struct prefetcher *p = batch->prefetcher;

	vec_each (file, &batch->files) {
		const uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + FILE_TIMEOUT_NS;

		while (!p->has_given_up && !is_settled(&p->pins, &file->id)) {
			usleep(POLL_US);
			p->has_given_up = clock_ns(CLOCK_MONOTONIC) > end_ns;
		}
		munmap(file->page, 1);
	}
	vec_free(&batch->files);
}

static void show_with_libraries(struct batch *batch, const char *path, const char *root)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped_fd int root_fd = open(root, O_PATH | O_CLOEXEC);

	if (file_open_for(&file, path, O_RDONLY, &(struct deltac_error){ 0 }))
		needed_visit(&file, root_fd, show, batch);
}

static void show_from_backlog(struct batch *batch)
{
	struct prefetcher *p = batch->prefetcher;

	for (int i = 0; i < BACKLOG_BATCH && p->backlog.len; i++) {
		scoped_free char *path = p->backlog.at[--p->backlog.len];

		show_with_libraries(batch, path, "/");
	}
}

/* The probe is slow to load, and does so here while the watcher starts. */
static void load_from_backlog(struct prefetcher *p)
{
	scoped(finish_batch) struct batch batch = { .prefetcher = p };

	show_from_backlog(&batch);
	while (!shared_read(&p->shared->watcher_is_ready))
		shared_await_change(&p->shared->watcher_is_ready, false, NULL);
}

static void load_requested(struct prefetcher *p, uint32_t pid, uint32_t fd)
{
	scoped(finish_batch) struct batch batch = { .prefetcher = p };
	char path[PATH_MAX], root[PATH_MAX];

	if (path_format(path, "/proc/%u/fd/%u", pid, fd) && path_format(root, "/proc/%u/root", pid))
		show_with_libraries(&batch, path, root);
}

static void *serve(void *context)
{
	struct prefetcher *p = context;
	struct wrap_shared *shared = p->shared;

	load_from_backlog(p);
	__sync_bool_compare_and_swap(&shared->state, WRAP_HAS_WALKER, WRAP_READY);
	shared_wake(&shared->state);
	for (;;) {
		const uint32_t asked = shared_read(&shared->asked);

		for (size_t i = 0; i < WRAP_REQUESTS; i++) {
			uint64_t request = __atomic_load_n(&shared->requests[i], __ATOMIC_SEQ_CST);

			if (!request)
				continue;
			load_requested(p, request >> 32, (uint32_t)request);
			__atomic_store_n(&shared->requests[i], 0, __ATOMIC_SEQ_CST);
			shared_increment(&shared->answered);
		}
		if (p->backlog.len)
			load_from_backlog(p);
		else
			shared_await_change(&shared->asked, asked, NULL);
	}
	return NULL;
}

bool prefetcher_start(struct prefetcher *p, const char *pin_dir, struct deltac_error *err)
{
	pthread_t thread;

	if (!pins_open(&p->pins, &(struct pins_options){ .dir = pin_dir }, PINS_READ, err))
		return false;
	pins_unlock(&p->pins);
	inode_probe_from_pins(&p->probe, &p->pins);
	errno = pthread_create(&thread, NULL, serve, p);
	return errno ? fail_errno(err, "cannot start a thread") : pthread_detach(thread) == 0;
}
