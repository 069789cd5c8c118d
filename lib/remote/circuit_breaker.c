/* Adds up a server's delay, and backs off exponentially after a failure. */
#include "remote/circuit_breaker.h"

#include "base/clock.h"

#define FREE_NS (NS_PER_SECOND / 5)
/* The pauses are from 6 to 192 times the longest wait. */
#define FIRST_PAUSE_FACTOR 6
#define MAX_DOUBLINGS 5U

void breaker_init(struct circuit_breaker *p, uint64_t max_delay_ns, bool tries_again)
{
	*p = (struct circuit_breaker){ max_delay_ns, tries_again,
				       .lock = PTHREAD_MUTEX_INITIALIZER };
}

bool breaker_is_open(struct circuit_breaker *p)
{
	bool is_open;

	pthread_mutex_lock(&p->lock);
	is_open = clock_ns(CLOCK_MONOTONIC) < p->resume_ns;
	pthread_mutex_unlock(&p->lock);
	return is_open;
}

static void begin_pause(struct circuit_breaker *p)
{
	uint64_t pause_ns = FIRST_PAUSE_FACTOR * p->max_delay_ns << MIN(p->pauses, MAX_DOUBLINGS);

	p->resume_ns = p->tries_again ? clock_ns(CLOCK_MONOTONIC) + pause_ns : UINT64_MAX;
	p->delay_ns = 0;
}

bool attempt_begin(struct attempt *attempt, struct circuit_breaker *p)
{
	bool may_ask;

	pthread_mutex_lock(&p->lock);
	*attempt = (struct attempt){
		.breaker = p,
		.started_ns = clock_ns(CLOCK_MONOTONIC),
		.timeout_ns = FREE_NS + p->max_delay_ns - MIN(p->delay_ns, p->max_delay_ns),
		.is_retry = p->resume_ns,
	};
	may_ask = attempt->started_ns >= p->resume_ns;
	/* The next pause is set beforehand, so that all others stay away until this one knows. */
	if (may_ask && attempt->is_retry)
		begin_pause(p);
	pthread_mutex_unlock(&p->lock);
	return may_ask;
}

bool attempt_is_cancelled(const struct attempt *attempt)
{
	return !attempt->is_retry && breaker_is_open(attempt->breaker);
}

void attempt_succeed(const struct attempt *attempt)
{
	uint64_t due_ns = attempt->started_ns + FREE_NS, now_ns;
	struct circuit_breaker *p = attempt->breaker;

	pthread_mutex_lock(&p->lock);
	now_ns = clock_ns(CLOCK_MONOTONIC);
	if (attempt->is_retry)
		p->resume_ns = 0;
	if (!p->resume_ns && now_ns <= due_ns) {
		p->delay_ns -= MIN(p->delay_ns, due_ns - now_ns);
		/* Only this is recovery: a slow server too answers a few times after a pause. */
		if (!p->delay_ns)
			p->pauses = 0;
	} else if (!p->resume_ns) {
		/* Requests that wait side by side cost that time only once. */
		p->delay_ns += now_ns - MAX(due_ns, p->counted_ns);
		p->counted_ns = now_ns;
	}
	pthread_mutex_unlock(&p->lock);
}

bool attempt_fail(const struct attempt *attempt)
{
	struct circuit_breaker *p = attempt->breaker;
	bool is_first;

	pthread_mutex_lock(&p->lock);
	is_first = !p->pauses;
	if (!p->resume_ns || attempt->is_retry) {
		begin_pause(p);
		p->pauses++;
	}
	pthread_mutex_unlock(&p->lock);
	return is_first;
}
