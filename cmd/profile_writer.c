/* Starts a thread for one period at a time, and prints what has become of each. */
#include "profile_writer.h"

#include <malloc.h>
#include <signal.h>

#include "profile_files.h"
#include "profile_summary.h"

/* So many periods wait for a disk that hangs. */
#define MAX_WAITING 256
/* And at the end, deltac waits this long for each. */
#define LAST_WAIT_SECONDS 20

static void note_failure(void *writer, const struct deltac_error *err)
{
	((struct writer *)writer)->err = *err;
}

static void *write_period(void *context)
{
	struct writer *writer = context;

	files_write(writer->options, &writer->period->profile, &writer->written, note_failure,
		    writer);
	return NULL;
}

/* A disk that stays full gets one warning. */
static void conclude(struct writer *writer, struct period *period, const string_vec *written,
		     const struct deltac_error *err)
{
	if (err->code && !writer->is_failing)
		warn_about(print_warning, NULL,
			   "%s; periods are lost until files can be written again", err->cause);
	writer->is_failing = err->code;
	writer->lost += writer->is_failing;
	writer->periods++;
	print_period(writer->options, period, written);
	period_free(period);
	malloc_trim(0);
}

static void finish_period(struct writer *writer)
{
	conclude(writer, writer->period, &writer->written, &writer->err);
	strings_free(&writer->written);
	writer->period = NULL;
	writer->err.code = DELTAC_OK;
}

static void start_period(struct writer *writer, struct period *period)
{
	sigset_t all, before;
	int failure;

	writer->period = period;
	/* Signals are for the main thread, whose sleep they end. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(&writer->thread, NULL, write_period, writer);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure) {
		write_period(writer);
		finish_period(writer);
	}
}

static bool has_finished(const struct writer *writer, bool waits)
{
	return pthread_timedjoin_np(
		       writer->thread, NULL,
		       &(struct timespec){ waits ? time(NULL) + LAST_WAIT_SECONDS : 0, 0 }) == 0;
}

void writer_poll(struct writer *writer, struct periods *periods, bool waits)
{
	struct deltac_error err;

	do {
		if (writer->period && !has_finished(writer, waits))
			break;
		if (writer->period)
			finish_period(writer);
		if (periods->finished.len)
			start_period(writer, periods_take(periods));
	} while (waits && (writer->period || periods->finished.len));
	if (waits && writer->period) {
		warn_about(print_warning, NULL,
			   "a file was not written within %d s, so the last periods are lost",
			   LAST_WAIT_SECONDS);
		writer->periods += 1 + periods->finished.len;
		writer->lost += 1 + periods->finished.len;
	}
	while (periods->finished.len > MAX_WAITING) {
		error_set(&err, DELTAC_FULL, 0, "%d periods wait to be written", MAX_WAITING);
		conclude(writer, periods_take(periods), &(string_vec){ 0 }, &err);
	}
}
