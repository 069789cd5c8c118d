/* A server's account of waiting. Time passes by moving back the times that it has recorded. */
#include "store/patience.h"
#include "base/clock.h"
#include "run.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

static uint64_t minutes(uint64_t ns)
{
	return (ns + MINUTE_NS / 2) / MINUTE_NS;
}

static struct attempt begin(struct patience *patience)
{
	struct attempt attempt;

	ck_assert(attempt_begin(&attempt, patience));
	return attempt;
}

static void answer_after(struct patience *patience, uint64_t ns)
{
	struct attempt attempt = begin(patience);

	/* The clock counts from the boot, which may have been less long ago. */
	patience->owed_ns += ns;
	attempt.started_ns = clock_ns(CLOCK_MONOTONIC) - NS_PER_SECOND;
	attempt_succeed(&attempt);
}

static void answer_early_by(struct patience *patience, uint64_t ns)
{
	struct attempt attempt = begin(patience);

	attempt.started_ns += ns;
	attempt_succeed(&attempt);
}

static bool fail_once(struct patience *patience)
{
	struct attempt attempt = begin(patience);

	return attempt_fail(&attempt);
}

/* Returns the minutes that were left of it. */
static uint64_t skip_pause(struct patience *patience)
{
	uint64_t left_ns = patience->resume_ns - clock_ns(CLOCK_MONOTONIC);

	ck_assert(!attempt_begin(&(struct attempt){ 0 }, patience));
	patience->resume_ns = 1;
	return minutes(left_ns);
}

START_TEST(quick_answers_make_up_for_slow_ones)
{
	struct patience patience;

	patience_init(&patience, 10 * MINUTE_NS, false);
	answer_after(&patience, 7 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&patience).timeout_ns), 3);
	answer_early_by(&patience, 2 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&patience).timeout_ns), 5);
	answer_early_by(&patience, 60 * MINUTE_NS);
	ck_assert_uint_eq(minutes(begin(&patience).timeout_ns), 10);
}
END_TEST

START_TEST(one_failure_ends_the_other_attempts)
{
	struct patience patience;
	struct attempt other;

	patience_init(&patience, MINUTE_NS, false);
	other = begin(&patience);
	ck_assert(!attempt_is_in_vain(&other));
	ck_assert(fail_once(&patience));
	ck_assert(attempt_is_in_vain(&other));
	ck_assert(!attempt_fail(&other));
	ck_assert_uint_eq(patience.resume_ns, UINT64_MAX);
}
END_TEST

/* With 0 the server stays down, and with 1 it stays slow. */
START_TEST(pauses_grow_and_only_the_first_failure_is_news)
{
	static const uint64_t pauses[] = { 6, 12, 24, 48, 96, 192, 192 };
	struct patience patience;

	patience_init(&patience, MINUTE_NS, true);
	ck_assert(fail_once(&patience));
	for (size_t i = 0; i < ARRAY_LEN(pauses); i++) {
		ck_assert_uint_eq(skip_pause(&patience), pauses[i]);
		if (_i)
			answer_after(&patience, MINUTE_NS);
		ck_assert(!fail_once(&patience));
	}
	skip_pause(&patience);
	answer_early_by(&patience, MINUTE_NS);
	ck_assert(fail_once(&patience));
	ck_assert_uint_eq(skip_pause(&patience), pauses[0]);
}
END_TEST

UNIT_TESTS(patience)
{
	tcase_add_test(tc, quick_answers_make_up_for_slow_ones);
	tcase_add_test(tc, one_failure_ends_the_other_attempts);
	tcase_add_loop_test(tc, pauses_grow_and_only_the_first_failure_is_news, 0, 2);
}
