/* `deltac stack`: prints the symbolized stack of every thread of some processes, or of a core. */
#include "commands.h"
#include "pids.h"
#include "source_frames.h"
#include "stack/snapshot.h"
#include "tracing/child.h"

/* The state of the output, across all the processes. */
struct listing {
	const struct options *options;
	struct objects *objects;
	bool has_headings;
	bool has_begun;
	pid_t first; /* the first process that was printed */
	json_t *processes;
	struct naming naming; /* of the last frame */
};

struct named_frame {
	uint64_t address;
	const char *symbol, *path; /* either may be NULL */
	uint64_t offset;	   /* from the symbol, or else in the file */
	const struct source_frame *inlined;
	size_t inlined_count;
	struct source_frame physical; /* without a function if the file cannot be read */
	bool is_jit;
};

static struct named_frame name_frame(struct listing *listing, const struct snapshot *snapshot,
				     uint64_t frame)
{
	struct place place = space_locate(&snapshot->space, frame_site(frame));
	const struct naming *naming = &listing->naming;
	bool is_anonymous = object_is_anonymous(place.object);
	struct named_frame named = {
		.address = deltac_frame_address(frame),
		.path = is_anonymous ? NULL : place.object->path,
		.offset = deltac_frame_address(frame) -
			  (is_anonymous ? 0 : frame_site(frame) - place.vaddr),
	};
	struct jit_code code = snapshot->jit && object_is_generated(place.object)
				       ? jit_find(snapshot->jit, frame_site(frame), UINT64_MAX)
				       : (struct jit_code){ 0 };

	if (code.name) {
		named.symbol = named.physical.function = code.name;
		named.offset = named.address - code.start;
		named.is_jit = true;
	}
	if (!place.object || !place.object->is_usable ||
	    !object_name(listing->objects, place.object, place.vaddr, !listing->options->no_inline,
			 &listing->naming))
		return named;
	named.inlined = naming->frames.at;
	named.inlined_count = naming->frames.len - 1;
	named.physical = *vec_last(&naming->frames);
	if (naming->is_named) {
		named.symbol = named.physical.function;
		named.offset -= naming->start;
	}
	return named;
}

static json_t *json_frame(const struct named_frame *named, uint64_t frame)
{
	json_t *inlined = json_array();
	json_t *item = json_pack(
		"{s:o, s:o?, s:o, s:o?, s:b, s:o?}", "address", json_address(named->address),
		"function", named->symbol ? json_name(named->symbol) : NULL, "offset",
		json_address(named->offset), "path", named->path ? json_name(named->path) : NULL,
		"guessed", !!(frame & DELTAC_FRAME_GUESS), "name",
		named->physical.function ? json_name(named->physical.function) : NULL);

	for (size_t i = 0; i < named->inlined_count; i++)
		json_array_append_new(inlined, json_source_frame(&named->inlined[i]));
	return json_merged(json_merged(item, json_source_line(&named->physical)),
			   json_pack("{s:o, s:b}", "inlined", inlined, "jit", named->is_jit));
}

static json_t *json_interpreted(const struct snapshot *snapshot, uint64_t site)
{
	struct source_frame frame = frame_names_find(&snapshot->names, site);

	return json_merged(json_pack("{s:o, s:s}", "function", json_name(frame.function),
				     "language", frame.language),
			   json_source_line(&frame));
}

static void print_interpreted(const struct snapshot *snapshot, uint64_t site)
{
	struct source_frame frame = frame_names_find(&snapshot->names, site);
	struct line_text place;

	print_line("   %s%s [%s]", frame.function, source_line_text(&frame, &place),
		   frame.language);
}

/*
 * Each native frame has the interpreted ones that it runs, and the thread
 * has those that are left.
 */
static void print_json(struct listing *listing, const struct snapshot *snapshot)
{
	vec_each (thread, &snapshot->threads) {
		json_t *frames, *interpreted;

		if (output_has_failed())
			return;
		frames = json_array();
		interpreted = json_array();
		vec_each (frame, &thread->frames) {
			struct named_frame named;

			if (*frame & DELTAC_FRAME_INTERPRETED) {
				json_array_append_new(interpreted,
						      json_interpreted(snapshot, *frame));
				continue;
			}
			named = name_frame(listing, snapshot, *frame);
			json_array_append_new(frames, json_merged(json_frame(&named, *frame),
								  json_pack("{s:o}", "interpreted",
									    interpreted)));
			interpreted = json_array();
		}
		report_item(json_merged(json_pack("{s:i, s:o, s:b, s:s, s:o, s:i}", "tid",
						  thread->tid, "name", json_name(thread->name),
						  "whole", deltac_end_is_whole(thread->end), "end",
						  deltac_end_name(thread->end), "frames", frames,
						  "pid", snapshot->pid),
					json_pack("{s:o}", "interpreted", interpreted)));
	}
}

/* What debug files add is on indented lines around the numbered one. */
static void print_frame(const struct named_frame *named, uint64_t frame, ptrdiff_t number)
{
	struct line_text place;

	for (size_t i = 0; i < named->inlined_count; i++)
		print_line("   %s%s [inlined]", named->inlined[i].function,
			   source_line_text(&named->inlined[i], &place));
	print_line("#%td 0x%016" PRIx64 " %s+0x%" PRIx64 " (%s)%s", number, named->address,
		   named->symbol ?: "??", named->offset, named->is_jit ? "[jit]" : named->path ?: "no file",
		   frame & DELTAC_FRAME_GUESS ? " [fp]" : "");
	if (!named->symbol && named->physical.function)
		print_line("      in %s%s", named->physical.function,
			   source_line_text(&named->physical, &place));
	else if (named->physical.source)
		print_line("     %s", source_line_text(&named->physical, &place));
}

static void print_text(struct listing *listing, const struct snapshot *snapshot)
{
	vec_each (thread, &snapshot->threads) {
		ptrdiff_t number = 0;

		if (output_has_failed())
			return;
		if (thread != snapshot->threads.at)
			putchar('\n');
		if (deltac_end_is_whole(thread->end))
			print_line("thread %d (%s): reached the root", thread->tid, thread->name);
		else
			print_line("thread %d (%s): incomplete: %s", thread->tid, thread->name,
				   deltac_end_name(thread->end));
		vec_each (frame, &thread->frames) {
			struct named_frame named;

			if (*frame & DELTAC_FRAME_INTERPRETED) {
				print_interpreted(snapshot, *frame);
				continue;
			}
			named = name_frame(listing, snapshot, *frame);
			print_frame(&named, *frame, number++);
		}
	}
}

/* True if a walk needed an ELF file and could not use it. It has warned already. */
static bool any_rules_failed(const struct objects *objects)
{
	vec_each (object, &objects->list)
		if ((*object)->has_warned_of_loss ||
		    ((*object)->tried_rules && !(*object)->rules.blob.info.arch &&
		     (*object)->err.code != DELTAC_WRONG_TYPE))
			return true;
	return false;
}

static void print_snapshot(struct listing *listing, const struct snapshot *snapshot)
{
	if (listing->options->json) {
		if (!listing->has_begun)
			report_begin("threads");
		print_json(listing, snapshot);
	} else {
		if (listing->has_headings)
			printf("%sprocess %d:\n", listing->has_begun ? "\n" : "", snapshot->pid);
		print_text(listing, snapshot);
	}
	if (!listing->has_begun)
		listing->first = snapshot->pid;
	listing->has_begun = true;
}

static void note_process(struct listing *listing, pid_t pid, const char *status, size_t missing)
{
	json_array_append_new(listing->processes,
			      json_pack("{s:i, s:s, s:I}", "pid", pid, "status", status,
					"missing_threads", (json_int_t)missing));
}

/* Reports the threads that a snapshot lacks. False if the process exited or called exec. */
static bool report_missing_threads(struct listing *listing, const struct snapshot *snapshot)
{
	static const char *const names[] = { [PROCESS_UNCHANGED] = "ok",
					     [PROCESS_EXITED] = "ended",
					     [PROCESS_CALLED_EXEC] = "exec" };
	struct short_text name = process_name(snapshot->pid);
	size_t missing = snapshot->missing_threads, listed = missing + snapshot->threads.len;
	struct deltac_error err;

	note_process(listing, snapshot->pid, names[snapshot->status], missing);
	if (snapshot->status != PROCESS_UNCHANGED) {
		error_set(&err, DELTAC_INVALID, 0,
			  "it %s while it was being read: missing %zu of %zu thread%s",
			  snapshot->status == PROCESS_CALLED_EXEC ? "called exec" : "ended",
			  missing, listed, plural(listed));
		return print_error(name.text, &err);
	}
	if (missing)
		warn_about(print_warning, name.text,
			   "%zu of its %zu threads ended while it was being read", missing, listed);
	return true;
}

static bool list_process(struct listing *listing, pid_t pid)
{
	scoped(snapshot_free) struct snapshot snapshot = { 0 };
	struct deltac_error err;

	if (!snapshot_process(&snapshot, listing->objects, pid, &err)) {
		note_process(listing, pid, "failed", 0);
		return print_error(process_name(pid).text, &err);
	}
	print_snapshot(listing, &snapshot);
	return report_missing_threads(listing, &snapshot);
}

static bool list_processes(struct listing *listing, const pid_vec *named)
{
	scoped_free pid_vec pids = { 0 };
	bool ok = true;

	vec_each (id, named) {
		if (add_process(&pids, *id))
			continue;
		note_process(listing, *id, "failed", 0);
		ok = false;
	}
	listing->has_headings = pids.len > 1 || !ok;
	vec_each (pid, &pids) {
		ok &= list_process(listing, *pid);
		/* Do not stop further processes if nobody reads the output. */
		fflush(stdout);
		if (output_has_failed())
			break;
	}
	return ok;
}

static bool list_core(struct listing *listing, const char *path)
{
	scoped(snapshot_free) struct snapshot snapshot = { 0 };
	struct deltac_error err;

	if (!snapshot_core(&snapshot, listing->objects, path, listing->options->root, &err))
		return print_error(path, &err);
	print_snapshot(listing, &snapshot);
	return report_missing_threads(listing, &snapshot);
}

static bool collect_ids(const struct options *options, pid_vec *ids)
{
	struct deltac_error err;

	if (!vec_reserve(ids, options->pids.len + options->arg_count))
		return fail_memory(&err) || print_error(NULL, &err);
	vec_each (pid, &options->pids)
		ids->at[ids->len++] = *pid;
	for (size_t i = 0; i < options->arg_count; i++)
		ids->at[ids->len++] = options_pid(options->args[i]);
	return true;
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(objects_free) struct objects objects = { 0 };
	scoped_free pid_vec ids = { 0 };
	struct listing listing = { .options = options, .objects = &objects };
	bool ok;

	if (!collect_ids(options, &ids))
		return EXIT_FAILED;
	if (!ids.len == !options->core)
		return usage_error("expected either PID or --core FILE");
	if (options->root && !options->core)
		return usage_error("--root needs --core");
	if (!open_store(options, &store))
		return EXIT_FAILED;
	raise_descriptor_limit();
	objects_init(&objects, &store, &options->target);
	objects.decodes_lazily = true;
	objects.target.compile.debug.root = options->root;
	listing.processes = json_array();
	ok = options->core ? list_core(&listing, options->core) : list_processes(&listing, &ids);
	if (options->json && listing.has_begun)
		report_end(json_pack("{s:i, s:O}", "pid", listing.first, "processes",
				     listing.processes));
	json_decref(listing.processes);
	vec_free(&listing.naming.frames);
	return status_of(ok && !any_rules_failed(&objects));
}

const struct command command_stack = {
	.name = "stack",
	.arguments = "PID...\n--core FILE",
	.summary = "Print the stack of every thread",
	.details =
		"A thread is stopped only while its stack is read, and most that sleep not at all. ?? stands for a missing symbol, with the address in the file; [fp] marks a guess, such as a frame that was reached by a frame pointer. Interpreted frames, marked [py], [rb], [php], [pl] or [j], and inlined functions stand above their physical frame, and its line below it. Needs no BPF.",
	.max_args = ANY_NUMBER,
	.options = { OPT_PID, OPT_CORE, OPT_ROOT, TARGET_OPTIONS, OPT_NO_INLINE, OPT_JSON },
	.run = run,
};
