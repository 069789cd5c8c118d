/*
 * A session of .NET's EventPipe, through the diagnostics socket in the process's /tmp. It tells of
 * each method that is compiled, and at its end of all that have code, precompiled ones too. It
 * makes no file, and the runtime ends it by itself if we go away.
 */
#ifndef JIT_EVENTPIPE_H
#define JIT_EVENTPIPE_H

#include "jit/sources.h"

struct eventpipe {
	int fd, stop_fd; /* the connections, or -1 */
	char name[64];	 /* of the socket */
	uint64_t session;
	bool only_lists; /* it is ended as soon as it has begun */
	byte_vec unparsed;
	struct nettrace parser;
};

/* Begins the session if the socket is there, and takes in what has come. False if that is damaged.
 */
bool eventpipe_read(struct eventpipe *pipe, int tmp_fd, pid_t pid, struct jit_source *source,
		    struct deltac_error *err);
/* Asks the runtime to end it. If the source is final, eventpipe_read then waits for the end. */
void eventpipe_stop(struct eventpipe *pipe, int tmp_fd, pid_t pid);
void eventpipe_close(struct eventpipe *pipe);

#endif
