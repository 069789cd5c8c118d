/* With --every: writes the periods' files in a thread, so that a slow disk holds up no sample. */
#ifndef CMD_PROFILE_WRITER_H
#define CMD_PROFILE_WRITER_H

#include <pthread.h>

#include "options.h"
#include "profile/periods.h"

/* Set the options, and zero the rest. */
struct writer {
	const struct options *options;
	uint64_t periods, lost; /* that have been dealt with, and that lack a file */
	bool is_failing;	/* and has said so */

	/* The thread's, while it runs. */
	pthread_t thread;
	struct period *period; /* or NULL */
	string_vec written;
	struct deltac_error err;
};

/* Reports a period that has been written, and starts on the next. With `waits`, it does all that
 * are left. */
void writer_poll(struct writer *writer, struct periods *periods, bool waits);

#endif
