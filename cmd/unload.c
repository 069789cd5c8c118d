/* `deltac unload`: removes files from the maps, or the pins from the bpffs. */
#include "loaded.h"
#include "pins/inodes.h"
#include "store/unloaded.h"

static void report(const struct options *options, const struct loaded_file *file)
{
	if (options->json)
		report_item(json_pack("{s:o, s:s, s:o}", "path", json_name(file->path), "status",
				      "unloaded", "id", json_key(file->key)));
	else if (!options->quiet)
		print_line("%s: unloaded (ID " KEY_FORMAT ")", file->path, file->key);
}

struct choice {
	struct intern keys;
	loaded_vec files;
};

static void choice_free(struct choice *choice)
{
	intern_free(&choice->keys);
	vec_free(&choice->files);
}

static bool choose(struct choice *choice, const struct loaded_file *file, struct deltac_error *err)
{
	return intern_add(&choice->keys, &file->key) < choice->files.len ||
	       vec_push(&choice->files, *file) || fail_memory(err);
}

/*
 * A path also names all that was loaded from it, though another file may lie there now. `names` has
 * the last components of all such paths, which spares resolving most of those in a folder.
 */
static bool choose_named(struct choice *choice, const struct registry *registry,
			 const struct operand *operand, const struct intern *names,
			 struct deltac_error *err)
{
	const char *name = operand->path;
	scoped_free char *real = NULL;
	struct loaded_file file;
	bool found = find_named(registry, name, &file, err);

	if (found && !choose(choice, &file, err))
		return false;
	if (!operand->was_named && intern_find_string(names, basename(name)) == INTERN_NONE)
		return found;
	real = realpath(name, NULL);
	vec_each (loaded, &registry->files) {
		if (strcmp(loaded->path, real ?: name) != 0)
			continue;
		if (!choose(choice, loaded, err))
			return false;
		found = true;
	}
	return found;
}

/* All are found before any goes, since two names can be one file. */
static bool choose_operands(const struct options *options, const struct registry *registry,
			    struct choice *choice)
{
	scoped(operands_free) operand_vec operands = { 0 };
	bool ok = expand_folders(options, &operands);
	scoped(intern_free) struct intern names = { 0 };
	struct deltac_error err;

	vec_each (file, &registry->files)
		if (intern_add_string(&names, basename(file->path)) == INTERN_NONE)
			return print_no_memory();
	vec_each (operand, &operands)
		if (!choose_named(choice, registry, operand, &names, &err) && operand->was_named)
			ok = report_failure(options, operand->path, &err);
	return ok;
}

static bool choose_all(const struct registry *registry, struct choice *choice)
{
	struct deltac_error err;

	vec_each (file, &registry->files)
		if (!choose(choice, file, &err))
			return print_error(NULL, &err);
	return true;
}

/* Before they go, so that a rescan at this moment cannot bring them back. */
static void keep_out_of_rescans(const struct options *options, const char *pin_dir,
				const loaded_vec *files)
{
	scoped(store_close) struct store store = { 0 };
	scoped_free u64_vec keys = { 0 };
	struct deltac_error err;

	vec_each (file, files)
		(void)vec_push(&keys, file->key);
	if (keys.len && open_store(options, &store) &&
	    !unloaded_record(&store, pin_dir, &keys, &err))
		warn_about(print_warning, store.dir, "the next rescan may load them again: %s",
			   err.cause);
}

static enum exit_status destroy(const struct options *options)
{
	scoped(store_close) struct store store = { 0 };
	scoped(pins_close) struct pins pins = { 0 };
	scoped_free char *real_dir = NULL;
	struct deltac_error err;
	bool had_maps;

	/* Pins that are damaged can be destroyed all the same. */
	if (!pins_open(&pins, &options->pins, PINS_CHANGE, &err) && err.code != DELTAC_CORRUPT)
		return status_of(print_error(pins.dir, &err));
	real_dir = realpath(pins.dir, NULL);
	if (!pins_destroy(&pins, &err))
		return status_of(print_error(pins.dir, &err));
	had_maps = pins.is_locked;
	pins_unlock(&pins);
	if (real_dir && open_store(options, &store) &&
	    !unloaded_forget(&store, real_dir, NULL, &err))
		warn_about(print_warning, store.dir, "%s", err.cause);
	if (options->json) {
		report_begin("files");
		report_end(json_pack("{s:o}", "pin_dir", json_name(pins.dir)));
	} else if (!options->quiet) {
		print_line("%s: %s", pins.dir, had_maps ? "destroyed" : "no maps");
	}
	return EXIT_DONE;
}

static enum exit_status run(const struct options *options)
{
	scoped(registry_close) struct registry registry = { 0 };
	scoped(choice_free) struct choice choice = { .keys = INTERN_OF(uint64_t) };
	scoped_free char *real_dir = NULL;
	struct deltac_error err;
	bool ok;

	if (!options->arg_count == !(options->all || options->destroy))
		return usage_error("expected one of TARGET|DIR|ID..., --all and --destroy");
	if (options->destroy)
		return destroy(options);
	if (!open_registry(options, PINS_CHANGE, &registry))
		return EXIT_FAILED;
	if (registry.pins.is_outdated) {
		error_set(&err, DELTAC_MISMATCH, 0, OUTDATED_PINS);
		return status_of(print_error(registry.pins.dir, &err));
	}
	if (options->json)
		report_begin("files");
	ok = options->all ? choose_all(&registry, &choice)
			  : choose_operands(options, &registry, &choice);
	if (!options->all && (real_dir = realpath(registry.pins.dir, NULL)))
		keep_out_of_rescans(options, real_dir, &choice.files);
	if (options->all)
		inodes_remove_vdso(&registry.pins);
	if (registry_unload(&registry, &choice.files, &err))
		vec_each (file, &choice.files)
			report(options, file);
	else
		ok = print_error(registry.pins.dir, &err);
	if (options->json)
		report_end(json_pack("{s:o}", "pin_dir", json_name(registry.pins.dir)));
	return status_of(ok);
}

const struct command command_unload = {
	.name = "unload",
	.arguments = "TARGET|DIR|ID...\n--all\n--destroy",
	.summary = "Take files out of the maps",
	.details =
		"A file is named by itself, its blob, its ID, or the path that `deltac list` shows. It then stays out of these pins at every rescan, until it is loaded by name or the pins are destroyed. --all empties the maps until the next load, and keeps them, so that unwinders see later loads. --destroy removes the pins; an unwinder that has the maps open keeps them as they are.",
	.max_args = ANY_NUMBER,
	.options = { PIN_OPTIONS, TARGET_OPTIONS, OPT_ALL, OPT_DESTROY, OPT_QUIET, OPT_JSON },
	.run = run,
};
