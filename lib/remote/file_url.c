/*
 * Reads a blob from the folder of a file URL. That may be on a network file system whose server is
 * down, and libcurl's timeout does not end a system call that is stuck. So a thread reads, and is
 * abandoned if it takes too long.
 */
#include "remote/download.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "deltas/blob.h"

/* Of the thread and its caller, the one who is done with it last frees it. */
struct reading {
	char folder[PATH_MAX], path[PATH_MAX];
	uint64_t max_bytes;
	long status; /* 0 after a failure */
	byte_vec bytes;
	struct deltac_error err;
	atomic_bool has_one_owner;
};

static void release(struct reading *r)
{
	if (!atomic_exchange(&r->has_one_owner, true))
		return;
	vec_free(&r->bytes);
	free(r);
}

static bool read_blob(struct reading *r)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	struct stat folder;

	if (stat(r->folder, &folder) != 0)
		return fail_errno(&r->err, "cannot open the folder");
	if (!file_open(&file, r->path, &r->err)) {
		r->status = r->err.sys_errno == ENOENT ? 404 : 0;
		return false;
	}
	/* Naming the folder trusts its owner, as it does a server's, but not all users. */
	if ((folder.st_mode | file.stat.st_mode) & S_IWOTH)
		return fail(&r->err, DELTAC_MISMATCH, "not trusted, since anyone can write there");
	if ((uint64_t)file.stat.st_size > r->max_bytes)
		return fail(&r->err, DELTAC_TOO_LARGE, "it is longer than %" PRIu64 " bytes",
			    r->max_bytes);
	return blob_read_bytes(&file, &r->bytes, &r->err);
}

static void *run(void *reading)
{
	struct reading *r = reading;

	if (read_blob(r))
		r->status = 200;
	release(r);
	return NULL;
}

bool download_from_file_url(struct download *download, struct deltac_error *err)
{
	uint64_t end_ns = clock_ns(CLOCK_REALTIME) + download->timeout_ns;
	const struct timespec end = { (time_t)(end_ns / NS_PER_SECOND),
				      (long)(end_ns % NS_PER_SECOND) };
	struct reading *r = calloc(1, sizeof(*r));
	pthread_t thread;

	if (!r)
		return fail_memory(err);
	r->max_bytes = download->max_bytes;
	if (!path_format(r->folder, "%s", download->folder->base) ||
	    !path_format(r->path, "%s/%s", r->folder, download->name) ||
	    (errno = pthread_create(&thread, NULL, run, r)) != 0) {
		(void)fail_errno(err, "cannot read");
		free(r);
		return false;
	}
	if (pthread_timedjoin_np(thread, NULL, &end) != 0) {
		pthread_detach(thread);
		release(r);
		return fail(err, DELTAC_SYSTEM, "the file system is too slow");
	}
	download->status = r->status;
	download->body = r->bytes;
	*err = r->err;
	free(r);
	return download->status;
}
