#include "commands.h"

static bool unload(const struct options *options, const struct registry *registry,
		   const struct loaded_file *file)
{
	struct deltac_error err;

	if (!registry_condemn(registry, file, &err))
		return report_failure(options, file->path, &err);
	if (options->json)
		report_item(json_pack("{s:o, s:s, s:o}", "path", json_name(file->path), "status",
				      "unloaded", "id", json_key(file->key)));
	else if (!options->quiet)
		print_line("%s: unloaded (ID " KEY_FORMAT ")", file->path, file->key);
	return true;
}

struct choice {
	struct intern keys;
	VEC(struct loaded_file) files;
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

/* A path also names all that was loaded from it, though another file may lie there now. */
static bool choose_named(struct choice *choice, const struct registry *registry, const char *name,
			 struct deltac_error *err)
{
	scoped_free char *real = realpath(name, NULL);
	struct loaded_file file;
	bool found = find_named(registry, name, &file, err);

	if (found && !choose(choice, &file, err))
		return false;
	vec_each (loaded, &registry->files) {
		if (strcmp(loaded->path, real ?: name) != 0)
			continue;
		if (!choose(choice, loaded, err))
			return false;
		found = true;
	}
	return found;
}

static bool unload_named(const struct options *options, const struct registry *registry)
{
	scoped(operands_free) operand_vec operands = { 0 };
	scoped(choice_free) struct choice choice = { .keys = INTERN_OF(uint64_t) };
	bool ok = expand_folders(options, &operands);
	struct deltac_error err;

	/* All are found before any goes, since two names can be one file. */
	vec_each (operand, &operands)
		if (!choose_named(&choice, registry, operand->path, &err) && operand->was_named)
			ok = report_failure(options, operand->path, &err);
	vec_each (file, &choice.files)
		ok &= unload(options, registry, file);
	return ok;
}

static enum exit_status destroy(const struct options *options)
{
	scoped(pins_close) struct pins pins = { 0 };
	struct deltac_error err;

	/* Pins that are damaged can be destroyed all the same. */
	if ((!pins_open(&pins, &options->pins, PINS_CHANGE, &err) && err.code != DELTAC_CORRUPT) ||
	    !pins_destroy(&pins, &err))
		return status_of(print_error(pins.dir, &err));
	if (options->json) {
		report_begin("files");
		report_end(json_pack("{s:o}", "pin_dir", json_name(pins.dir)));
	} else if (!options->quiet) {
		print_line("%s: %s", pins.dir, pins.is_locked ? "destroyed" : "no maps");
	}
	return EXIT_DONE;
}

static enum exit_status run(const struct options *options)
{
	scoped(registry_close) struct registry registry = { 0 };
	struct deltac_error err;
	bool ok = true;

	if (!options->arg_count == !(options->all || options->destroy))
		return usage_error("expected one of TARGET|DIR|ID..., --all and --destroy");
	if (options->destroy)
		return destroy(options);
	if (!open_registry(options, PINS_CHANGE, &registry))
		return EXIT_FAILED;
	if (options->json)
		report_begin("files");
	if (options->all)
		vec_each (file, &registry.files)
			ok &= unload(options, &registry, file);
	else
		ok = unload_named(options, &registry);
	if (registry.pins.arch && !registry_sweep(&registry, NULL, &err))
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
		"A file is named by itself, its blob, its ID, or the path that `deltac list` shows. --all keeps the empty maps, so that unwinders see later loads. --destroy removes the pins; an unwinder that has the maps open keeps them as they are.",
	.max_args = ANY_NUMBER,
	.options = { PIN_OPTIONS, TARGET_OPTIONS, OPT_ALL, OPT_DESTROY, OPT_QUIET, OPT_JSON },
	.run = run,
};
