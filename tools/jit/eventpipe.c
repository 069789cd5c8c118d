/* Speaks .NET's Diagnostics IPC protocol. */
#include "jit/eventpipe.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <uchar.h>

#define PROVIDER u"Microsoft-Windows-DotNETRuntime"
#define READ_BYTES (256U << 10)
#define MAX_UNPARSED_BYTES (16U << 20)
/* How long the runtime may be silent: before it answers, amid a burst, and amid its last list. */
#define ANSWER_MS 1000
#define BURST_MS 20
#define END_MS 3000

enum {
	STOP_TRACING = 1,
	COLLECT_TRACING = 2
};

struct __attribute__((packed)) header {
	char magic[14];
	uint16_t size;
	uint8_t command_set, command;
	uint16_t reserved;
};

#define HEADER(message, command)                                \
	{                                                       \
		"DOTNET_IPC_V1", sizeof(message), 2, command, 0 \
	}

struct __attribute__((packed)) with_session {
	struct header header;
	uint64_t session;
};

/* Returns the connection, or -1. Anyone may make a socket in /tmp, so its peer must be the process.
 */
static int send_command(const char *name, int tmp_fd, pid_t pid, const void *message, size_t size)
{
	scoped_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct ucred peer;
	struct stat status;

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", tmp_fd, name);
	if (fstatat(tmp_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISSOCK(status.st_mode) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) != 0 ||
	    peer.pid != pid || send(fd, message, size, MSG_NOSIGNAL) != (ssize_t)size)
		return -1;
	return take_fd(&fd);
}

static bool is_readable(int fd, int wait_ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, wait_ms)) > 0;
}

static void begin(struct eventpipe *pipe, int tmp_fd, pid_t pid)
{
	/* The format is nettrace. The keyword is the JIT's, and the level "critical" or "verbose".
	 */
	const struct __attribute__((packed)) collect {
		struct header header;
		uint32_t buffer_mib, format, providers;
		uint64_t keywords;
		uint32_t level, name_length;
		char16_t name[ARRAY_LEN(PROVIDER)];
		uint32_t filter_length;
	} collect = { HEADER(struct collect, COLLECT_TRACING),
		      64,
		      1,
		      1,
		      0x10,
		      pipe->only_lists ? 1 : 5,
		      ARRAY_LEN(PROVIDER),
		      PROVIDER,
		      0 };

	pipe->fd = send_command(pipe->name, tmp_fd, pid, &collect, sizeof(collect));
}

/* The stream begins with the answer. */
static bool parse(struct eventpipe *pipe, struct deltac_error *err)
{
	byte_vec *bytes = &pipe->unparsed;
	struct with_session answer;
	uint64_t taken = 0, before = pipe->parser.offset;

	if (!pipe->session) {
		if (bytes->len < sizeof(answer))
			return true;
		memcpy(&answer, bytes->at, sizeof(answer));
		if (answer.header.command || !(pipe->session = answer.session))
			return fail(err, DELTAC_UNSUITABLE, "the runtime refuses a session");
		taken = sizeof(answer);
	}
	if (!nettrace_parse(&pipe->parser, cursor_over(bytes->at + taken, bytes->len - taken), err))
		return false;
	taken += pipe->parser.offset - before;
	bytes->len -= taken;
	memmove(bytes->at, bytes->at + taken, bytes->len);
	return bytes->len <= MAX_UNPARSED_BYTES ||
	       fail(err, DELTAC_CORRUPT, "a block is too large");
}

bool eventpipe_read(struct eventpipe *pipe, int tmp_fd, pid_t pid, struct jit_source *source,
		    struct deltac_error *err)
{
	int wait_ms = 0;
	ssize_t got;

	if (pipe->fd < 0 && !pipe->session && !source->is_final && tmp_fd >= 0) {
		begin(pipe, tmp_fd, pid);
		wait_ms = pipe->only_lists ? 0 : ANSWER_MS;
	}
	if (source->is_final && pipe->fd >= 0 && !pipe->session)
		return fail(err, DELTAC_UNSUITABLE, "the runtime does not answer; is it stopped?");
	while (pipe->fd >= 0 && is_readable(pipe->fd, source->is_final ? END_MS : wait_ms)) {
		if (!vec_reserve(&pipe->unparsed, READ_BYTES))
			return fail_memory(err);
		got = read(pipe->fd, pipe->unparsed.at + pipe->unparsed.len, READ_BYTES);
		if (got <= 0) {
			drop_fd(&pipe->fd);
			break;
		}
		pipe->unparsed.len += got;
		if (!parse(pipe, err))
			return false;
		if (pipe->parser.offset > JIT_MAX_FILE_BYTES)
			return fail(err, DELTAC_TOO_LARGE, "it is past the limit of %llu GiB",
				    JIT_MAX_FILE_BYTES >> 30);
		/* A process that is ending waits until its list has been read. */
		wait_ms = got >= READ_BYTES / 8 ? BURST_MS : 0;
	}
	if (pipe->only_lists && pipe->session)
		eventpipe_stop(pipe, tmp_fd, pid);
	return nettrace_commit(&pipe->parser, source, err);
}

void eventpipe_stop(struct eventpipe *pipe, int tmp_fd, pid_t pid)
{
	const struct with_session stop = { HEADER(stop, STOP_TRACING), pipe->session };

	if (pipe->fd >= 0 && pipe->stop_fd < 0)
		pipe->stop_fd = send_command(pipe->name, tmp_fd, pid, &stop, sizeof(stop));
}

void eventpipe_close(struct eventpipe *pipe)
{
	drop_fd(&pipe->fd);
	drop_fd(&pipe->stop_fd);
	vec_free(&pipe->unparsed);
	nettrace_free(&pipe->parser);
}
