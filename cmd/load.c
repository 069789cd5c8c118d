/* `deltac load`: turns the command line into a load run, and reports each file's outcome. */
#include "load/load.h"

#include "commands.h"
#include "load/trie.h"
#include "remote/remote.h"
#include "store/unloaded.h"

struct totals {
	const struct options *options;
	const struct load_run *run;
	size_t by_outcome[LOAD_FAILED + 1], skipped;
	struct skipped unsuitable, without_room;
	struct losses losses;
};

static void totals_free(struct totals *totals)
{
	skipped_free(&totals->unsuitable);
	skipped_free(&totals->without_room);
}

static struct long_text losses_text(const struct losses *losses)
{
	struct long_text out = { "" };

	if (losses->invalid_rows || losses->no_fp_rows)
		snprintf(out.text, sizeof(out.text),
			 "; the layout cannot express %u row%s (%" PRIu64
			 " bytes), nor the saved fp in %u (%" PRIu64 " bytes)",
			 losses->invalid_rows, plural(losses->invalid_rows), losses->invalid_bytes,
			 losses->no_fp_rows, losses->no_fp_bytes);
	return out;
}

static json_t *json_losses(const struct losses *losses)
{
	return json_pack("{s:i, s:I, s:i, s:I}", "invalid_rows", losses->invalid_rows,
			 "invalid_bytes", losses->invalid_bytes, "no_fp_rows", losses->no_fp_rows,
			 "no_fp_bytes", losses->no_fp_bytes);
}

static void report_loaded(struct totals *totals, const struct load_item *item)
{
	static const char *const statuses[] = {
		[LOAD_ADDED] = "loaded",
		[LOAD_REPLACED] = "replaced",
		[LOAD_KEPT] = "current",
	};
	const struct load_job *job = item->job;
	const struct losses *losses = &job->lowered.losses;
	const char *name = item->origin == ORIGIN_NAMED ? item->path : job->file.path;

	if (job->outcome != LOAD_KEPT) {
		totals->losses.invalid_rows += losses->invalid_rows;
		totals->losses.invalid_bytes += losses->invalid_bytes;
		totals->losses.no_fp_rows += losses->no_fp_rows;
		totals->losses.no_fp_bytes += losses->no_fp_bytes;
	}
	if (totals->options->json)
		report_item(json_merged(json_pack("{s:o, s:s, s:o, s:i}", "path", json_name(name),
						  "status", statuses[job->outcome], "id",
						  json_key(job->file.key), "rows", job->file.rows),
					job->outcome == LOAD_KEPT ? json_object()
								  : json_losses(losses)));
	else if (!totals->options->quiet && job->outcome == LOAD_KEPT)
		print_line("%s: already loaded (ID " KEY_FORMAT ")", name, job->file.key);
	else if (!totals->options->quiet)
		print_line("%s: %s (ID " KEY_FORMAT ", %u row%s%s)", name, statuses[job->outcome],
			   job->file.key, job->file.rows, plural(job->file.rows),
			   losses_text(losses).text);
}

static void report(void *context, const struct load_item *item)
{
	struct totals *totals = context;
	const struct deltac_error *err = &item->job->err;
	bool is_scanned = origin_is_scan(item->origin);
	/* A blob's own name says nothing to an operator. */
	const char *name = is_scanned && *item->job->file.path ? item->job->file.path : item->path;

	++*(item->skipped ? &totals->skipped : &totals->by_outcome[item->job->outcome]);
	if (item->is_loaded)
		report_loaded(totals, item);
	else if (!item->skipped)
		report_failure(totals->options, name, err);
	else if (err->code == DELTAC_FULL)
		skipped_add(&totals->without_room, name, err);
	else if (err->code == DELTAC_TOO_LARGE)
		skipped_add(&totals->unsuitable, name, err);
	else if (err->code != (is_scanned ? DELTAC_UNSUITABLE : DELTAC_WRONG_TYPE))
		skipped_add(&totals->unsuitable, item->path, err);
	if (totals->run->items.len > 1)
		print_progress("%zu of %zu files", totals->run->reported + 1,
			       totals->run->items.len);
}

static void report_summary(const struct totals *totals, const struct pins *pins)
{
	const size_t *counts = totals->by_outcome;
	size_t left_out = totals->run->left_out, for_elsewhere = totals->run->for_elsewhere;
	size_t fetched = remote_total(totals->run->store->remote);

	skipped_print(&totals->unsuitable, totals->options->long_form);
	skipped_print(&totals->without_room, totals->options->long_form);
	if (left_out && !totals->options->json && !totals->options->quiet)
		print_line("left out %zu file%s that `deltac unload` took out", left_out,
			   plural(left_out));
	if (for_elsewhere && !totals->options->json && !totals->options->quiet)
		print_line("left out %zu read-only blob%s for files that are not known here",
			   for_elsewhere, plural(for_elsewhere));
	if (fetched && !totals->options->json && !totals->options->quiet)
		print_line("fetched %zu blob%s", fetched, plural(fetched));
	if (totals->options->json)
		report_end(json_merged(
			json_pack("{s:o, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}",
				  "pin_dir", json_name(pins->dir), "layout", pins->layout->name,
				  "loaded", counts[LOAD_ADDED], "replaced", counts[LOAD_REPLACED],
				  "current", counts[LOAD_KEPT], "skipped", totals->skipped,
				  "failed", counts[LOAD_FAILED], "left_out", left_out,
				  "for_other_hosts", for_elsewhere, "fetched", fetched,
				  "skipped_files",
				  skipped_json(&totals->without_room,
					       skipped_json(&totals->unsuitable, json_array()))),
			json_losses(&totals->losses)));
	else if (!totals->options->quiet && counts[LOAD_FAILED] < MAX(totals->run->items.len, 1))
		print_line(
			"%s (%s): %zu loaded, %zu replaced, %zu already loaded, %zu skipped, %zu failed%s",
			pins->dir, pins->layout->name, counts[LOAD_ADDED], counts[LOAD_REPLACED],
			counts[LOAD_KEPT], totals->skipped, counts[LOAD_FAILED],
			totals->run->items.len > 1 ? losses_text(&totals->losses).text : "");
}

/* False if some of what was named is missing; the rest is still added. */
static bool add_items(const struct options *options, struct load_run *run)
{
	scoped(operands_free) operand_vec operands = { 0 };
	bool ok = expand_folders(options, &operands);
	struct deltac_error err;

	vec_each (operand, &operands)
		if (!load_add(run, operand->path, operand->was_named ? ORIGIN_NAMED : ORIGIN_FOLDER,
			      &err))
			return print_error(NULL, &err);
	if (options->vdso && !load_add(run, VDSO_NAME, ORIGIN_VDSO, &err))
		return print_error(NULL, &err);
	return ok;
}

static bool check_host(const struct pins *pins)
{
	struct deltac_error err;

	if (arch_of_host() && (!pins->arch || pins->arch == arch_of_host()))
		return true;
	error_set(
		&err, DELTAC_MISMATCH, 0,
		"these pins are not for this host's machine: name the files to load, or use another --pin-dir");
	return print_error(pins->dir, &err);
}

static bool add_everything(struct load_run *run)
{
	struct deltac_error err;

	return (loader_refresh(run->loader, arch_of_host(), &err) &&
		load_add_everything(run, &err)) ||
	       print_error(run->loader->registry.pins.dir, &err);
}

/* With --pid and --pid-map. */
struct processes {
	struct objects objects;
	VEC(struct space) spaces;
	struct map trie;
};

static void processes_free(struct processes *processes)
{
	vec_each (space, &processes->spaces)
		space_free(space);
	vec_free(&processes->spaces);
	objects_free(&processes->objects);
	drop_fd(&processes->trie.fd);
}

/* False if some process cannot be read; the others are still added. */
static bool add_processes(const struct options *options, struct processes *processes,
			  struct load_run *run)
{
	struct deltac_error err;
	bool ok = true;

	objects_init(&processes->objects, run->store, &run->target);
	processes->objects.closes_files = true;
	vec_each (pid, &options->pids) {
		struct space space = { 0 };

		if (space_read(&space, &processes->objects, *pid, &err) &&
		    load_add_space(run, &space, &err) &&
		    (vec_push(&processes->spaces, space) || fail_memory(&err)))
			continue;
		ok = print_error(process_name(*pid).text, &err);
		space_free(&space);
	}
	return ok;
}

static bool enter_processes(const struct options *options, const struct processes *processes)
{
	struct deltac_error err;
	bool ok = true;

	vec_each (space, &processes->spaces)
		if (!trie_enter(&processes->trie, space->pid, space, &err))
			ok = print_error(options->pid_map, &err);
	return ok;
}

/* A file that is loaded by name is wanted again at every rescan. */
static void undo_unloading(const struct load_run *run)
{
	scoped_free char *pin_dir = realpath(run->loader->registry.pins.dir, NULL);
	scoped_free u64_vec keys = { 0 };
	struct deltac_error err;

	vec_each (item, &run->items)
		if (item->is_loaded && !origin_is_scan(item->origin))
			(void)vec_push(&keys, item->key);
	vec_sort(&keys, compare_u64);
	if (keys.len && pin_dir && !unloaded_forget(run->store, pin_dir, &keys, &err))
		warn_about(print_warning, run->store->dir, "%s", err.cause);
}

static enum exit_status run_load(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(loader_close) struct loader loader = { 0 };
	scoped(processes_free) struct processes processes = { .trie.fd = -1 };
	scoped(totals_free) struct totals totals = { .options = options };
	scoped(load_run_free) struct load_run run = {
		.loader = &loader,
		.store = &store,
		.target = options->target,
		.report = report,
		.context = &totals,
	};
	const struct pins *pins = &loader.registry.pins;
	bool is_bare = !options->arg_count && !options->vdso && !options->pids.len;
	struct deltac_error err;
	const char *unmet;
	bool ok;

	totals.run = &run;
	run.target.save = true;
	if (options->pid_map && !options->pids.len)
		return usage_error("--pid-map needs --pid");
	if (!open_store(options, &store))
		return EXIT_FAILED;
	store_use_servers(&store, 0);
	if (options->pid_map && !trie_open(&processes.trie, options->pid_map, &err))
		return status_of(print_error(options->pid_map, &err));
	ok = add_processes(options, &processes, &run);
	ok &= add_items(options, &run);
	if (!ok && !run.items.len && options->pids.len)
		return EXIT_FAILED;
	if (!loader_open(&loader, &options->pins, PINS_CREATE, &err))
		return status_of(print_error(pins->dir, &err));
	if ((is_bare || options->vdso || options->pids.len) && !check_host(pins))
		return EXIT_FAILED;
	if (is_bare && !add_everything(&run))
		return EXIT_FAILED;

	inode_batch_start(&run.inodes, pins, NULL, print_warning);
	if (options->json)
		report_begin("files");
	ok &= load_run(&run, &err) || print_error(NULL, &err);
	if ((unmet = pins_unmet_option(pins)))
		warn_about(
			print_warning, pins->dir,
			"%s has no effect on maps that exist: run `deltac unload --destroy` first",
			unmet);
	ok &= !options->pid_map || enter_processes(options, &processes);
	undo_unloading(&run);
	report_summary(&totals, pins);
	return status_of(ok && !totals.by_outcome[LOAD_FAILED]);
}

const struct command command_load = {
	.name = "load",
	.arguments = "[TARGET|DIR...]",
	.summary = "Put rules into pinned BPF maps",
	.details = TARGET_HELP
	" With nothing named, loads the whole store and every package's sidecars, and compiles the files that upgrades have put in the place of stored ones; what does not fit is then a warning. --long lists every file that is skipped. --pid loads all that a process has mapped. In layout native, each ELF file's inode is entered too, and the vDSO, so that deltac_trace finds them. The first load makes the maps, and fixes their layout, machine, sizes and mode." URLS_HELP
	" Needs root.",
	.max_args = ANY_NUMBER,
	.options = { TARGET_OPTIONS, PIN_OPTIONS, OPT_PID, OPT_PID_MAP, OPT_VDSO, OPT_MAX_FILES,
		     OPT_MAX_PAGES, OPT_MAX_RULES, OPT_MODE, OPT_GROUP, OPT_JOBS, OPT_LONG,
		     OPT_QUIET, OPT_JSON },
	.run = run_load,
};
