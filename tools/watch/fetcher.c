/*
 * A question is one packet, which carries a socket for the answer. Each gets a thread, so their
 * number is bounded by that of the jobs.
 */
#include "watch/fetcher.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "watch/sandbox.h"

#define RESTART_PAUSE_SECONDS 1

struct question {
	struct wanted_blob wanted;
	bool may_wait;
};

/* The blob's bytes follow it. */
struct reply {
	enum fetch_result result;
	struct remote_counts counts;
	uint32_t size;
};

struct packet {
	struct msghdr header;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void packet_init(struct packet *p, struct question *question)
{
	*p = (struct packet){ .header = { .msg_iov = &p->data,
					  .msg_iovlen = 1,
					  .msg_control = p->control,
					  .msg_controllen = sizeof(p->control) },
			      .data = { question, sizeof(*question) } };
}

struct task {
	struct remote *remote;
	struct question question;
	int reply_fd;
};

static void *answer(void *context)
{
	scoped_free struct task *task = context;
	const struct wanted_blob *wanted = &task->question.wanted;
	scoped(fetched_free) struct fetched fetched = { 0 };
	const byte_vec *bytes = &fetched.stored.bytes;
	struct reply reply = { FETCH_NOTHING };
	scoped_fd int fd = task->reply_fd;

	if (task->question.may_wait && remote_fetch(task->remote, wanted, &fetched))
		reply.result = FETCH_BLOB;
	else if (!task->question.may_wait && remote_would_ask(task->remote, wanted))
		reply.result = FETCH_WOULD_WAIT;
	reply.counts = fetched.counts;
	reply.size = bytes->len;
	if (write_all(fd, &reply, sizeof(reply)))
		write_all(fd, bytes->at, bytes->len);
	return NULL;
}

/* A question that cannot be worked on has its socket closed, and its job compiles. */
static bool take_question(int fd, struct remote *remote)
{
	struct task *task, received = { .remote = remote };
	struct packet packet;
	pthread_t thread;

	packet_init(&packet, &received.question);
	if (TEMP_FAILURE_RETRY(recvmsg(fd, &packet.header, MSG_CMSG_CLOEXEC)) <= 0)
		return false;
	if (!CMSG_FIRSTHDR(&packet.header))
		return true;
	memcpy(&received.reply_fd, CMSG_DATA(CMSG_FIRSTHDR(&packet.header)), sizeof(int));
	task = remote ? malloc(sizeof(*task)) : NULL;
	if (task &&
	    pthread_create(&thread, NULL, answer, memcpy(task, &received, sizeof(received))) == 0) {
		pthread_detach(thread);
		return true;
	}
	close(received.reply_fd);
	free(task);
	return true;
}

static void die_with(pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) != 0 || getppid() != parent)
		_exit(0);
}

static void __attribute__((noreturn)) serve(int fd, struct store *store, uint64_t wait_ns)
{
	/* Or each thread would keep the memory of the largest blob that it has checked. */
	mallopt(M_ARENA_MAX, 1);
	store_use_servers(store, wait_ns);
	while (take_question(fd, store->remote))
		continue;
	_exit(0);
}

/* By the time that a fetcher dies, the watcher holds too much to fork another itself. */
static void __attribute__((noreturn)) supervise(int fd, struct store *store, uint64_t wait_ns)
{
	pid_t self = getpid();
	int status;

	signal(SIGCHLD, SIG_DFL);
	for (bool has_warned = false;; has_warned = true) {
		pid_t child = fork();

		if (!child) {
			die_with(self);
			serve(fd, store, wait_ns);
		}
		if (child > 0 && waitpid(child, &status, 0) == child && !status)
			_exit(0);
		if (!has_warned)
			warn_about(store->warn, "the process that fetches blobs",
				   "it has died; starting another");
		sleep(RESTART_PAUSE_SECONDS);
	}
}

bool fetcher_start(struct fetcher *fetcher, struct store *store, uint64_t time_limit_ns,
		   struct deltac_error *err)
{
	pid_t self = getpid(), child;
	struct deltac_error why;
	int ends[2];

	*fetcher = (struct fetcher){ .fd = -1 };
	if (!remote_is_configured())
		return true;
	/* The rest of a job's time is for compiling. */
	fetcher->limit_ns = time_limit_ns / 4 * 3;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return fail_errno(err, "cannot start the process that fetches blobs");
	fetcher->fd = ends[0];
	child = fork();
	if (!child) {
		close(ends[0]);
		die_with(self);
		if (sandbox_drop_capabilities(&why))
			supervise(ends[1], store, time_limit_ns / 2);
		warn_about(store->warn, "the process that fetches blobs", "%s", why.cause);
		_exit(1);
	}
	close(ends[1]);
	return child > 0 || fail_errno(err, "cannot start the process that fetches blobs");
}

static bool send_question(int fd, struct question *question, int reply_fd)
{
	struct cmsghdr *control;
	struct packet packet;

	packet_init(&packet, question);
	control = CMSG_FIRSTHDR(&packet.header);
	control->cmsg_len = CMSG_LEN(sizeof(int));
	control->cmsg_level = SOL_SOCKET;
	control->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(control), &reply_fd, sizeof(int));
	return sendmsg(fd, &packet.header, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof(*question);
}

static bool receive(int fd, void *data, size_t size)
{
	return recv(fd, data, size, MSG_WAITALL) == (ssize_t)size;
}

enum fetch_result fetcher_ask(const struct fetcher *fetcher, const struct wanted_blob *wanted,
			      bool may_wait, byte_vec *bytes, struct remote_counts *counts)
{
	const struct timeval limit = { (time_t)(fetcher->limit_ns / NS_PER_SECOND),
				       (long)(fetcher->limit_ns % NS_PER_SECOND / 1000) };
	scoped_fd int fd = -1;
	struct reply reply;
	int ends[2];
	bool ok;

	if (fetcher->fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return FETCH_NOTHING;
	fd = ends[0];
	ok = setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) == 0 &&
	     send_question(fetcher->fd, &(struct question){ *wanted, may_wait }, ends[1]);
	close(ends[1]);
	if (!ok || !receive(fd, &reply, sizeof(reply))) {
		counts->failed++;
		return FETCH_NOTHING;
	}
	*counts = reply.counts;
	if (reply.result != FETCH_BLOB)
		return !may_wait && reply.result == FETCH_WOULD_WAIT ? FETCH_WOULD_WAIT
								     : FETCH_NOTHING;
	bytes->len = 0;
	if (reply.size > LIMIT_BLOB_BYTES || !vec_reserve(bytes, reply.size) ||
	    !receive(fd, bytes->at, reply.size))
		return FETCH_NOTHING;
	bytes->len = reply.size;
	return FETCH_BLOB;
}
