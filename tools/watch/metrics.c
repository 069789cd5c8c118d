/* Formats the metrics. docs/watching.md lists them for operators. */
#include "watch/metrics.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"

#define LATENCY "deltac_watch_miss_to_loaded_seconds"

static const double bucket_seconds[LATENCY_BUCKETS] = { 0.002, 0.005, 0.01, 0.02, 0.05,
							0.1,   0.25,  1,    5,	  30 };

void metrics_add_latency(struct metrics *metrics, uint64_t ns)
{
	size_t bucket = 0;

	while (bucket < LATENCY_BUCKETS && (double)ns / 1e9 > bucket_seconds[bucket])
		bucket++;
	metrics->latency_counts[bucket]++;
	metrics->latency_sum_ns += ns;
}

static void print_metrics(const struct metrics *m, FILE *out)
{
	const struct {
		const char *name, *type;
		uint64_t value;
		const char *help;
	} all[] = {
		{ "up", "gauge", m->up, "1, until the watcher exits" },
		{ "heartbeat_timestamp_seconds", "gauge", m->heartbeat_seconds,
		  "When its loop last showed that it runs" },
		{ "files", "gauge", m->files, "Files whose rules are in the pins" },
		{ "inodes", "gauge", m->inodes, "Inodes that lead to those files" },
		{ "bytes", "gauge", m->bytes, "Kernel memory of the pins" },
		{ "max_bytes", "gauge", m->max_bytes, "The limit of --max-memory" },
		{ "store_bytes", "gauge", m->store_bytes, "Disk space of the watcher's blobs" },
		{ "waiting", "gauge", m->waiting, "Files that are queued or being read" },
		{ "sightings_total", "counter", m->mmap_events, "Mappings of files without rules" },
		{ "misses_total", "counter", m->misses, "Misses that consumers have reported" },
		{ "loads_total", "counter", m->loads, "Tables that were written to the pins" },
		{ "compiles_total", "counter", m->compiles, "Times that a file was compiled" },
		{ "fetches_total", "counter", m->fetches, "Blobs that came from a server" },
		{ "fetch_not_found_total", "counter", m->fetches_absent,
		  "Requests for which a server had no blob" },
		{ "fetch_failures_total", "counter", m->fetches_failed,
		  "Requests that found a server down, slow or wrong" },
		{ "evictions_total", "counter", m->evictions, "Tables that made room for others" },
		{ "failures_total", "counter", m->failures, "Files that could not be loaded" },
		{ "lost_total", "counter", m->lost, "Events that found no room in a queue" },
	};
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_LEN(all); i++)
		fprintf(out,
			"# HELP deltac_watch_%s %s.\n# TYPE deltac_watch_%s %s\ndeltac_watch_%s %" PRIu64
			"\n",
			all[i].name, all[i].help, all[i].name, all[i].type, all[i].name,
			all[i].value);
	fputs("# HELP " LATENCY " Time from a miss until its file was loaded.\n"
	      "# TYPE " LATENCY " histogram\n",
	      out);
	for (size_t i = 0; i < LATENCY_BUCKETS; i++)
		fprintf(out, LATENCY "_bucket{le=\"%g\"} %" PRIu64 "\n", bucket_seconds[i],
			count += m->latency_counts[i]);
	count += m->latency_counts[LATENCY_BUCKETS];
	fprintf(out,
		LATENCY "_bucket{le=\"+Inf\"} %" PRIu64 "\n" LATENCY "_sum %.6f\n" LATENCY
			"_count %" PRIu64 "\n",
		count, (double)m->latency_sum_ns / 1e9, count);
}

bool metrics_write(const struct metrics *metrics, const char *path, struct deltac_error *err)
{
	scoped_free char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return fail_memory(err);
	print_metrics(metrics, out);
	return (fclose(out) == 0 || fail_memory(err)) && file_replace(path, text, size, err);
}
