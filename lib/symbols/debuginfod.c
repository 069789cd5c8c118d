/* Bounds the wait for a server, and gives up on all of them at the first failure. */
#include "symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <string.h>

#include "base/clock.h"
#include "base/lazy.h"

/*
 * DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME, which the library reads too, replace these.
 * To both, 0 means no limit.
 */
#define STALL_SECONDS 5
#define TOTAL_SECONDS 60

#define CLIENT_FUNCTIONS(X)           \
	X(debuginfod_begin)           \
	X(debuginfod_end)             \
	X(debuginfod_find_debuginfo)  \
	X(debuginfod_find_executable) \
	X(debuginfod_get_url)         \
	X(debuginfod_get_user_data)   \
	X(debuginfod_set_progressfn)  \
	X(debuginfod_set_user_data)
LAZY_LIBRARY(client, "libdebuginfod.so.1", CLIENT_FUNCTIONS);

static bool has_passed(uint64_t since_ns, const char *variable, long seconds)
{
	const char *text = secure_getenv(variable);

	if (text && *text)
		seconds = strtol(text, NULL, 10);
	return seconds > 0 &&
	       (clock_ns(CLOCK_MONOTONIC) - since_ns) / NS_PER_SECOND >= (uint64_t)seconds;
}

/*
 * The library calls this at least once a second. `done` counts calls until a server has begun to
 * send the file, whose URL the library then has. `total` stays 0 if no length is stated.
 */
static int check_progress(debuginfod_client *handle, long done, long total)
{
	struct debuginfod *servers = client.debuginfod_get_user_data(handle);

	if ((total > 0 || client.debuginfod_get_url(handle)) && done != servers->received) {
		servers->received = done;
		servers->progress_ns = clock_ns(CLOCK_MONOTONIC);
	}
	servers->was_cancelled |=
		has_passed(servers->progress_ns, "DEBUGINFOD_TIMEOUT", STALL_SECONDS) ||
		has_passed(servers->started_ns, "DEBUGINFOD_MAXTIME", TOTAL_SECONDS);
	return servers->was_cancelled;
}

static bool connect_once(struct debuginfod *servers, struct deltac_error *err)
{
	if (servers->client)
		return true;
	if (!lazy_open(&client_library, err))
		return false;
	servers->client = client.debuginfod_begin();
	if (!servers->client)
		return fail_memory(err);
	client.debuginfod_set_user_data(servers->client, servers);
	client.debuginfod_set_progressfn(servers->client, check_progress);
	return true;
}

static bool ask(struct debuginfod *servers, enum debuginfod_kind kind, const struct build_id *id,
		struct file *file, struct deltac_error *err)
{
	int fd;

	if (!connect_once(servers, err))
		return false;
	servers->started_ns = servers->progress_ns = clock_ns(CLOCK_MONOTONIC);
	servers->received = 0;
	fd = (kind == DEBUGINFOD_EXECUTABLE ? client.debuginfod_find_executable
					    : client.debuginfod_find_debuginfo)(
		servers->client, id->bytes, id->size, NULL);
	if (fd >= 0)
		return file_adopt(file, fd, "the file from debuginfod", err);
	if (servers->was_cancelled || fd == -ETIME)
		return fail(err, DELTAC_SYSTEM, "the server is too slow");
	errno = -fd;
	return fail_errno(err, "cannot fetch a file");
}

bool debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
		      const struct build_id *id, warning_sink *warn, struct file *file)
{
	const char *urls = secure_getenv("DEBUGINFOD_URLS");
	struct deltac_error err;

	if (!urls || !urls[strspn(urls, " ")] || servers->has_failed || !id->size)
		return false;
	if (ask(servers, kind, id, file, &err))
		return true;
	servers->has_failed = err.sys_errno != ENOENT;
	if (servers->has_failed)
		warn_about(warn, "debuginfod", "%s; going on without it", err.cause);
	return false;
}

void debuginfod_close(struct debuginfod *servers)
{
	if (servers->client)
		client.debuginfod_end(servers->client);
	servers->client = NULL;
}
