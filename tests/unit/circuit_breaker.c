/* A server's circuit breaker. Time passes by moving back the times that it has recorded. */
#include "remote/circuit_breaker.h"
#include "base/clock.h"
#include "run.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

static uint64_t minutes(uint64_t ns)
{
	return (ns + MINUTE_NS / 2) / MINUTE_NS;
}

static struct attempt begin(struct circuit_breaker *breaker)
{
	struct attempt attempt;

	ck_assert(attempt_begin(&attempt, breaker));
	return attempt;
}

static void answer_after(struct circuit_breaker *breaker, uint64_t ns)
{
	struct attempt attempt = begin(breaker);

	/* The clock counts from the boot, which may have been less long ago. */
	breaker->delay_ns += ns;
	attempt.started_ns = clock_ns(CLOCK_MONOTONIC) - NS_PER_SECOND;
	attempt_succeed(&attempt);
}

static void answer_early_by(struct circuit_breaker *breaker, uint64_t ns)
{
	struct attempt attempt = begin(breaker);

	attempt.started_ns += ns;
	attempt_succeed(&attempt);
}

static bool fail_once(struct circuit_breaker *breaker)
{
	struct attempt attempt = begin(breaker);

	return attempt_fail(&attempt);
}

/* Returns the minutes that were left of it. */
static uint64_t skip_pause(struct circuit_breaker *breaker)
{
	uint64_t left_ns = breaker->resume_ns - clock_ns(CLOCK_MONOTONIC);

	ck_assert(!attempt_begin(&(struct attempt){ 0 }, breaker));
	breaker->resume_ns = 1;
	return minutes(left_ns);
}

START_TEST(quick_answers_make_up_for_slow_ones)
{
	struct circuit_breaker breaker;

	breaker_init(&breaker, 10 * MINUTE_NS, false);
	answer_after(&breaker, 7 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&breaker).timeout_ns), 3);
	answer_early_by(&breaker, 2 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&breaker).timeout_ns), 5);
	answer_early_by(&breaker, 60 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&breaker).timeout_ns), 10);
}
END_TEST

START_TEST(one_failure_ends_the_other_attempts)
{
	struct circuit_breaker breaker;
	struct attempt other;

	breaker_init(&breaker, MINUTE_NS, false);
	other = begin(&breaker);
	ck_assert(!attempt_is_cancelled(&other));
	ck_assert(fail_once(&breaker));
	ck_assert(attempt_is_cancelled(&other));
	ck_assert(!attempt_fail(&other));
	ck_assert_uint_eq(breaker.resume_ns, UINT64_MAX);
}
END_TEST

/* With 0 the server stays down, and with 1 it stays slow. */
START_TEST(pauses_grow_and_only_the_first_failure_is_news)
{
	static const uint64_t pauses[] = { 6, 12, 24, 48, 96, 192, 192 };
	struct circuit_breaker breaker;

	breaker_init(&breaker, MINUTE_NS, true);
	ck_assert(fail_once(&breaker));
	for (size_t i = 0; i < ARRAY_LEN(pauses); i++) {
		ck_assert_uint_eq(skip_pause(&breaker), pauses[i]);
		if (_i)
			answer_after(&breaker, MINUTE_NS);
		ck_assert(!fail_once(&breaker));
	}
	skip_pause(&breaker);
	answer_early_by(&breaker, MINUTE_NS);
	ck_assert(fail_once(&breaker));
	ck_assert_uint_eq(skip_pause(&breaker), pauses[0]);
}
END_TEST

UNIT_TESTS(circuit_breaker)
{
	tcase_add_test(tc, quick_answers_make_up_for_slow_ones);
	tcase_add_test(tc, one_failure_ends_the_other_attempts);
	tcase_add_loop_test(tc, pauses_grow_and_only_the_first_failure_is_news, 0, 2);
}
