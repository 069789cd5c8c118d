/* Adds up a server's delay, and backs off exponentially after a failure. */
#include "remote/circuit_breaker.h"

#include "base/clock.h"

#define FREE_NS (NS_PER_SECOND / 5)
/* The pauses are from 6 to 192 times the longest wait. */
#define FIRST_PAUSE_FACTOR 6
#define MAX_DOUBLINGS 5U

void breaker_init(struct circuit_breaker *breaker, uint64_t max_delay_ns, bool tries_again)
{
	*breaker = (struct circuit_breaker){ max_delay_ns, tries_again,
					     .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool breaker_is_open(struct circuit_breaker *breaker)
{
	bool is_open;

	pthread_mutex_lock(&breaker->lock);
	is_open = clock_ns(CLOCK_MONOTONIC) < breaker->resume_ns;
	pthread_mutex_unlock(&breaker->lock);
	return is_open;
}

static void begin_pause(struct circuit_breaker *breaker)
{
	uint64_t pause_ns = FIRST_PAUSE_FACTOR * breaker->max_delay_ns
			    << MIN(breaker->pauses, MAX_DOUBLINGS);

	breaker->resume_ns =
		breaker->tries_again ? clock_ns(CLOCK_MONOTONIC) + pause_ns : UINT64_MAX;
	breaker->delay_ns = 0;
}

bool attempt_begin(struct attempt *attempt, struct circuit_breaker *breaker)
{
	bool may_ask;

	pthread_mutex_lock(&breaker->lock);
	*attempt = (struct attempt){
		.breaker = breaker,
		.started_ns = clock_ns(CLOCK_MONOTONIC),
		.timeout_ns = FREE_NS + breaker->max_delay_ns -
			      MIN(breaker->delay_ns, breaker->max_delay_ns),
		.is_retry = breaker->resume_ns,
	};
	may_ask = attempt->started_ns >= breaker->resume_ns;
	/* The next pause is set beforehand, so that all others stay away until this one knows. */
	if (may_ask && attempt->is_retry)
		begin_pause(breaker);
	pthread_mutex_unlock(&breaker->lock);
	return may_ask;
}

bool attempt_is_cancelled(const struct attempt *attempt)
{
	return !attempt->is_retry && breaker_is_open(attempt->breaker);
}

void attempt_succeed(const struct attempt *attempt)
{
	uint64_t due_ns = attempt->started_ns + FREE_NS, now_ns;
	struct circuit_breaker *breaker = attempt->breaker;

	pthread_mutex_lock(&breaker->lock);
	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (attempt->is_retry)
		breaker->resume_ns = 0;
	if (!breaker->resume_ns && now_ns <= due_ns) {
		breaker->delay_ns -= MIN(breaker->delay_ns, due_ns - now_ns);
		/* Only this is recovery: a slow server too answers a few times after a pause. */
		if (!breaker->delay_ns)
			breaker->pauses = 0;
	} else if (!breaker->resume_ns) {
		/* Requests that wait side by side cost that time only once. */
		breaker->delay_ns += now_ns - MAX(due_ns, breaker->counted_ns);
		breaker->counted_ns = now_ns;
	}
	pthread_mutex_unlock(&breaker->lock);
}

bool attempt_fail(const struct attempt *attempt)
{
	struct circuit_breaker *breaker = attempt->breaker;
	bool is_first;

	pthread_mutex_lock(&breaker->lock);
	is_first = !breaker->pauses;
	if (!breaker->resume_ns || attempt->is_retry) {
		begin_pause(breaker);
		breaker->pauses++;
	}
	pthread_mutex_unlock(&breaker->lock);
	return is_first;
}
