/* Waits for `deltac wrap`. No wait is without end, since the tool may outlive a wrap that is
 * killed. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "preload.h"

/* Each is longer than wrap itself waits for a watcher. */
#define START_TIMEOUT_NS (90 * NS_PER_SECOND)
#define RULES_TIMEOUT_NS (10 * NS_PER_SECOND)

static const struct timespec nap = { .tv_nsec = NS_PER_SECOND / 10 };

bool await_state(enum wrap_state wanted)
{
	const uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + START_TIMEOUT_NS;
	uint32_t state;

	while ((state = shared_read(&shared->state)) < wanted) {
		if (clock_ns(CLOCK_MONOTONIC) > end_ns)
			shared_announce(&shared->state, WRAP_ABSENT);
		shared_await_change(&shared->state, state, &nap);
	}
	return state != WRAP_ABSENT;
}

/* NULL if all slots are taken. */
static uint64_t *post(uint64_t request)
{
	for (uint64_t *slot = shared->requests; slot < shared->requests + WRAP_REQUESTS; slot++) {
		if (__sync_bool_compare_and_swap(slot, 0, request)) {
			shared_increment(&shared->asked);
			return slot;
		}
	}
	return NULL;
}

void await_rules(const char *path)
{
	const uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + RULES_TIMEOUT_NS;
	scoped_fd int fd = -1;
	uint64_t request, *slot;
	char self[12] = "";

	/* In a new PID namespace, getpid would not give the number that /proc has for us. */
	if (!shared || !shared->rewritten || readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    (fd = open(path, O_PATH | O_CLOEXEC)) < 0)
		return;
	request = (uint64_t)strtoul(self, NULL, 10) << 32 | (uint32_t)fd;
	slot = post(request);
	while (slot && shared_read(&shared->state) == WRAP_READY &&
	       clock_ns(CLOCK_MONOTONIC) < end_ns) {
		const uint32_t answered = shared_read(&shared->answered);

		if (__atomic_load_n(slot, __ATOMIC_SEQ_CST) != request)
			return;
		shared_await_change(&shared->answered, answered, &nap);
	}
}
