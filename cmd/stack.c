#include "commands.h"
#include "inspect/snapshot.h"
#include "process/child.h"

struct named_frame {
	uint64_t address;
	const char *symbol, *path; /* either may be NULL */
	uint64_t offset;	   /* from the symbol, or else in the file */
};

static struct named_frame name_frame(const struct snapshot *snapshot, const struct objects *objects,
				     uint64_t frame)
{
	struct place place = space_place(&snapshot->space, objects, frame_site(frame));
	uint64_t address = deltac_frame_address(frame);
	uint64_t vaddr = place.vaddr + (address - frame_site(frame));

	return (struct named_frame){
		.address = address,
		.symbol = place.symbol ? symbol_name(place.symbol) : NULL,
		.path = place.object ? place.object->path : NULL,
		.offset = vaddr - (place.symbol ? place.symbol->start : 0),
	};
}

static void print_json(const struct snapshot *snapshot, const struct objects *objects)
{
	report_begin("threads");
	vec_each (thread, &snapshot->threads) {
		json_t *frames = json_array();

		vec_each (frame, &thread->frames) {
			struct named_frame named = name_frame(snapshot, objects, *frame);

			json_array_append_new(
				frames, json_pack("{s:o, s:o?, s:o, s:o?, s:b}", "address",
						  json_address(named.address), "function",
						  named.symbol ? json_name(named.symbol) : NULL,
						  "offset", json_address(named.offset), "path",
						  named.path ? json_name(named.path) : NULL,
						  "guessed", !!(*frame & DELTAC_FRAME_GUESS)));
		}
		report_item(json_pack("{s:i, s:o, s:b, s:s, s:o}", "tid", thread->tid, "name",
				      json_name(thread->name), "whole",
				      deltac_end_is_whole(thread->end), "end",
				      deltac_end_name(thread->end), "frames", frames));
	}
	report_end(json_pack("{s:i}", "pid", snapshot->pid));
}

static void print_text(const struct snapshot *snapshot, const struct objects *objects)
{
	vec_each (thread, &snapshot->threads) {
		if (thread != snapshot->threads.at)
			putchar('\n');
		if (deltac_end_is_whole(thread->end))
			print_line("thread %d (%s): reached the root", thread->tid, thread->name);
		else
			print_line("thread %d (%s): incomplete: %s", thread->tid, thread->name,
				   deltac_end_name(thread->end));
		vec_each (frame, &thread->frames) {
			struct named_frame named = name_frame(snapshot, objects, *frame);

			print_line("#%td 0x%016" PRIx64 " %s+0x%" PRIx64 " (%s)%s",
				   frame - thread->frames.at, named.address, named.symbol ?: "??",
				   named.offset, named.path ?: "no file",
				   *frame & DELTAC_FRAME_GUESS ? " [fp]" : "");
		}
	}
}

/* Each was warned of when a stack came to it. */
static bool any_refused(const struct objects *objects)
{
	vec_each (object, &objects->list)
		if ((*object)->tried_rules && !(*object)->blob.info.arch &&
		    (*object)->err.code != DELTAC_WRONG_TYPE)
			return true;
	return false;
}

static enum exit_status run(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(objects_free) struct objects objects = { 0 };
	scoped(snapshot_free) struct snapshot snapshot = { 0 };
	pid_t pid = options->arg_count ? options_pid(options->args[0]) : options->pid;
	struct deltac_error err;

	if (options->arg_count + !!options->pid + !!options->core != 1)
		return usage_error("expected either PID or --core FILE");
	if (options->root && !options->core)
		return usage_error("--root needs --core");
	if (!open_store(options, &store))
		return EXIT_FAILED;
	raise_descriptor_limit();
	objects_init(&objects, &store, &options->target);
	objects.target.compile.debug.root = options->root;
	if (pid ? !snapshot_process(&snapshot, &objects, pid, &err)
		: !snapshot_core(&snapshot, &objects, options->core, options->root, &err))
		return status_of(print_error(pid ? process_name(pid).text : options->core, &err));
	(options->json ? print_json : print_text)(&snapshot, &objects);
	return status_of(!any_refused(&objects));
}

const struct command command_stack = {
	.name = "stack",
	.arguments = "PID\n--core FILE",
	.summary = "Print the stack of every thread",
	.details =
		"A thread is stopped only while its stack is read, and most that sleep not at all. ?? stands for a missing symbol, with the address in the file; [fp] marks a frame that was reached by a frame pointer for want of a rule. Needs no BPF.",
	.max_args = 1,
	.options = { OPT_PID, OPT_CORE, OPT_ROOT, TARGET_OPTIONS, OPT_JSON },
	.run = run,
};
