/* Ranks a finished profile's functions, and prints them with its counts. */
#include "profile_summary.h"

#include "profile_gaps.h"
#include "report/report.h"

#define TABLE_ROWS 20
#define UNNAMED_FILE_ROWS 3
/* From this part of a profile on, the summary says how to do better where names or frames are
 * missing. */
#define ADVICE_DIVISOR 5

struct rankings {
	hot_vec all, interpreted, unnamed_files;
};

static json_t *json_function(const struct hot_function *hot)
{
	json_t *item =
		json_pack("{s:o, s:o, s:I, s:I}", "function", json_name(hot->function), "path",
			  json_name(hot->file), "self", hot->self, "total", hot->total);

	if (!hot->language)
		return item;
	return json_merged(item, json_pack("{s:s, s:o}", "language", hot->language, "line",
					   hot->line ? json_integer(hot->line) : json_null()));
}

static json_t *json_languages(const struct period *period, const hot_vec *interpreted)
{
	const struct jit_coverage *coverage = &period->tree.jit_coverage;
	uint64_t unit = period->profile.is_off_cpu ? 1000 : 1;
	json_t *functions = json_array();

	vec_each (hot, interpreted)
		json_array_append_new(functions, json_function(hot));
	return json_pack("{s:o, s:I, s:s?}", "interpreted", functions, "unnamed_jit",
			 coverage->unnamed / unit, "jit_advice", coverage->advice);
}

static json_t *json_unnamed_files(const hot_vec *files)
{
	json_t *items = json_array();

	vec_each (file, files)
		json_array_append_new(items, json_pack("{s:o, s:I}", "path", json_name(file->file),
						       "self", file->self));
	return items;
}

static json_t *json_counts(const struct profiler *p)
{
	json_t *ends = json_object(), *kernel_ends = json_object(), *counts;

	for (unsigned int end = 0; end < END_COUNT; end++) {
		if (p->samples.ends[end])
			json_object_set_new(ends, end_name(end),
					    json_integer((json_int_t)p->samples.ends[end]));
		if (end < DELTAC_END_COUNT && p->kernel_ends[end])
			json_object_set_new(kernel_ends, end_name(end),
					    json_integer((json_int_t)p->kernel_ends[end]));
	}
	counts = json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}", "samples",
			   samples_count(&p->samples), "whole", samples_whole(&p->samples),
			   "dropped", p->dropped, "guessed", p->samples.with_guesses,
			   "finished_in_user_space", p->samples.finished_here, "ring_bytes",
			   p->ring_bytes, "duration_ns", p->duration_ns, "ends", ends,
			   "kernel_ends", kernel_ends);
	if (p->options.is_off_cpu)
		json_object_set_new(counts, "off_cpu_us",
				    json_integer((json_int_t)p->periods.total));
	return json_merged(counts, json_gaps(p));
}

static void print_json(const struct profiler *p, const struct period *period,
		       const struct rankings *hottest)
{
	json_t *counts = json_counts(p);

	report_begin("functions");
	vec_each (hot, &hottest->all)
		report_item(json_function(hot));
	json_object_set_new(counts, "unnamed_files", json_unnamed_files(&hottest->unnamed_files));
	report_end(json_merged(counts, json_languages(period, &hottest->interpreted)));
}

static void print_table(FILE *out, const char *heading, const hot_vec *hottest, size_t rows,
			uint64_t weight)
{
	if (!hottest->len)
		return;
	fprintf(out, "%8s %8s  %s\n", "SELF", "TOTAL", heading);
	for (const struct hot_function *hot = hottest->at;
	     hot < hottest->at + MIN(hottest->len, rows); hot++) {
		char line[16] = "";

		if (hot->line)
			snprintf(line, sizeof(line), ":%u", hot->line);
		print_line_to(out, "%8s %8s  %s (%s%s)", percent(hot->self, weight).text,
			      percent(hot->total, weight).text, hot->function, basename(hot->file),
			      line);
	}
	putc('\n', out);
}

static bool is_worth_advice(uint64_t count, uint64_t all)
{
	return count && count >= all / ADVICE_DIVISOR;
}

static void print_jit_advice(FILE *out, const struct jit_coverage *coverage)
{
	bool lacks_names = coverage->unnamed >= coverage->incomplete;
	uint64_t count = lacks_names ? coverage->unnamed : coverage->incomplete;

	if (!is_worth_advice(count, coverage->all))
		return;
	fprintf(out, "  %s %s", percent(count, coverage->all).text,
		lacks_names	      ? "is in JIT code without names"
		: coverage->is_set_up ? "ends in JIT code"
				      : "ends in JIT code without frame pointers");
	if (coverage->advice)
		fprintf(out, ": run it as `%s`", coverage->advice);
	else if (!coverage->is_set_up)
		fprintf(out, ": have its runtime keep frame pointers%s",
			lacks_names ? ", and write a perf map or a jitdump" : "");
	putc('\n', out);
}

static bool has_bad_debug_file(const struct objects *objects, const char *path)
{
	vec_each (object, &objects->list)
		if ((*object)->has_bad_debug_file && strcmp((*object)->path, path) == 0)
			return true;
	return false;
}

/* Takes either the files whose debug file was refused, or the others. */
static void print_names_advice(FILE *out, const struct objects *objects, const hot_vec *files,
			       bool were_refused, uint64_t weight)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	uint64_t count = 0, rows = 0;

	vec_each (file, files)
		if (has_bad_debug_file(objects, file->file) == were_refused)
			count += file->self;
	if (!is_worth_advice(count, weight))
		return;
	fprintf(out, "  %s is in functions without names: %s%s\n", percent(count, weight).text,
		were_refused ? "their debug file was refused, and may have been written over"
			     : "install debug packages or do not strip",
		were_refused	      ? ""
		: servers && *servers ? "; debuginfod gave none"
				      : ", or set DEBUGINFOD_URLS");
	vec_each (file, files)
		if (has_bad_debug_file(objects, file->file) == were_refused &&
		    rows++ < UNNAMED_FILE_ROWS)
			print_line_to(out, "%10s  %s", percent(file->self, weight).text,
				      file->file);
}

static void print_counts(FILE *out, const struct profiler *p)
{
	const uint64_t total = samples_count(&p->samples);

	fprintf(out,
		"%" PRIu64 " sample%s in %.2f s: %" PRIu64 " whole (%s), %" PRIu64
		" incomplete, %" PRIu64 " dropped\n",
		total, plural(total), (double)p->duration_ns / 1e9, samples_whole(&p->samples),
		percent(samples_whole(&p->samples), total).text, total - samples_whole(&p->samples),
		p->dropped);
	if (p->options.is_off_cpu)
		fprintf(out, "  each sample is a wait; threads were blocked for %.3f s in all\n",
			(double)p->periods.total / 1e6);
	for (unsigned int end = 0; end < END_COUNT; end++)
		if (p->samples.ends[end] && !deltac_end_is_whole(end))
			fprintf(out, "  %" PRIu64 " incomplete: %s\n", p->samples.ends[end],
				end_name(end));
	if (p->samples.with_guesses)
		fprintf(out, "  %" PRIu64 " have a guessed frame, marked [fp]\n",
			p->samples.with_guesses);
}

static void print_text(const struct options *options, const struct profiler *p,
		       const struct period *period, const struct rankings *hottest)
{
	const uint64_t weight = p->periods.total;
	FILE *out = summary_stream(options);

	if (!options->outputs.len && period->samples) {
		print_table(out, "INTERPRETED FUNCTION, with the native code that it calls",
			    &hottest->interpreted, TABLE_ROWS / 2, weight);
		print_table(out, "FUNCTION", &hottest->all, TABLE_ROWS, weight);
	}
	print_counts(out, p);
	print_jit_advice(out, &period->tree.jit_coverage);
	print_names_advice(out, &p->objects, &hottest->unnamed_files, true, weight);
	print_names_advice(out, &p->objects, &hottest->unnamed_files, false, weight);
}

static void rankings_free(struct rankings *rankings)
{
	vec_free(&rankings->all);
	vec_free(&rankings->interpreted);
	vec_free(&rankings->unnamed_files);
}

bool print_summary(const struct options *options, const struct profiler *p,
		   const struct period *period, struct deltac_error *err)
{
	scoped(rankings_free) struct rankings hottest = { 0 };

	if (!report_hottest(&period->profile, false, &hottest.all, err) ||
	    !report_hottest(&period->profile, true, &hottest.interpreted, err) ||
	    !report_unnamed_files(&hottest.all, &hottest.unnamed_files, err))
		return false;
	if (options->json)
		print_json(p, period, &hottest);
	else if (!options->quiet)
		print_text(options, p, period, &hottest);
	return true;
}

void print_periods_begin(const struct options *options)
{
	if (options->json)
		report_begin_answers("periods");
}

void print_period(const struct options *options, const struct period *period,
		  const string_vec *written)
{
	FILE *out = summary_stream(options);

	if (options->json) {
		json_t *files = json_array(), *item;

		vec_each (path, written)
			json_array_append_new(files, json_name(*path));
		item = json_pack("{s:f, s:I, s:I, s:I, s:o}", "start",
				 (double)period->profile.start_ns / 1e9, "duration_ns",
				 period->profile.duration_ns, "samples", period->samples, "whole",
				 period->whole, "files", files);
		if (period->profile.is_off_cpu)
			json_object_set_new(item, "off_cpu_us",
					    json_integer((json_int_t)period->total));
		report_item(item);
	} else if (!options->quiet) {
		char content[80] = "no samples";

		if (period->profile.is_off_cpu)
			snprintf(content, sizeof(content), "%.3f s of waits",
				 (double)period->total / 1e6);
		else if (period->samples)
			snprintf(content, sizeof(content), "%" PRIu64 " sample%s, %s whole",
				 period->samples, plural(period->samples),
				 percent(period->whole, period->samples).text);
		vec_each (path, written)
			print_line_to(out, "wrote %s: %s", *path, content);
	}
	fflush(stdout);
}

void print_periods_end(const struct options *options, const struct profiler *p, uint64_t lost)
{
	if (options->json) {
		report_end(json_merged(json_counts(p), json_pack("{s:I}", "lost_periods", lost)));
	} else if (!options->quiet) {
		print_counts(summary_stream(options), p);
		if (lost)
			fprintf(summary_stream(options),
				"  %" PRIu64 " period%s could not be written\n", lost,
				plural(lost));
	}
}
