/* `deltac list`: prints the loaded files, and the use and memory of the maps. */
#include "loaded.h"

static int by_path(const void *a, const void *b)
{
	int order = strcmp(((const struct loaded_file *)a)->path,
			   ((const struct loaded_file *)b)->path);

	return order ? order : compare_u64(a, b);
}

static void print_json(const struct registry *registry, uint64_t file_bytes, uint64_t fixed_bytes)
{
	const struct pins *pins = &registry->pins;
	json_t *maps = json_array();

	report_begin("files");
	vec_each (file, &registry->files)
		report_item(json_pack(
			"{s:o, s:o, s:o, s:o, s:i, s:i, s:i, s:I}", "path", json_name(file->path),
			"id", json_key(file->key), "digest", json_key(file->digest), "sources",
			json_sources(file->sources), "revision", file->revision, "rows", file->rows,
			"pages", file->pages, "kernel_bytes", file->inner_bytes));
	for (size_t role = 0; pins->arch && role <= MAP_RULES; role++)
		if (pins_have(pins, role))
			json_array_append_new(
				maps, json_pack("{s:s, s:I, s:I}", "name", pins->maps[role].name,
						"used", registry_use(registry, role), "capacity",
						(json_int_t)pins->maps[role].shape.capacity));
	report_end(json_pack("{s:o, s:s?, s:s?, s:I, s:I, s:o}", "pin_dir", json_name(pins->dir),
			     "layout", pins->arch ? pins->layout->name : NULL, "machine",
			     pins->arch ? pins->arch->name : NULL, "kernel_bytes",
			     file_bytes + fixed_bytes, "fixed_bytes", fixed_bytes, "maps", maps));
}

static void print_text(const struct registry *registry, uint64_t file_bytes, uint64_t fixed_bytes)
{
	const struct pins *pins = &registry->pins;

	if (!pins->arch) {
		print_line("%s: no maps; `deltac load` makes them", pins->dir);
		return;
	}
	print_line("%s (%s, %s): %zu file%s in %" PRIu64 " kernel bytes", pins->dir,
		   pins->layout->name, pins->arch->name, registry->files.len,
		   plural(registry->files.len), file_bytes + fixed_bytes);
	if (registry->files.len)
		printf("\n%-16s %9s %12s  %s\n", "ID", "ROWS", "KERNEL BYTES", "FILE");
	vec_each (file, &registry->files)
		print_line(KEY_FORMAT " %9u %12" PRIu64 "  %s", file->key, file->rows,
			   file->inner_bytes, file->path);
	printf("\n%-26s %9s %9s\n", "MAP", "USED", "CAPACITY");
	for (size_t role = 0; role <= MAP_RULES; role++)
		if (pins_have(pins, role))
			printf("%-26s %9zu %9u %8s\n", pins->maps[role].name,
			       registry_use(registry, role), pins->maps[role].shape.capacity,
			       percent(registry_use(registry, role),
				       pins->maps[role].shape.capacity)
				       .text);
	printf("\nThese maps and the loader's records take %" PRIu64 " of the kernel bytes.\n",
	       fixed_bytes);
}

static enum exit_status run(const struct options *options)
{
	scoped(registry_close) struct registry registry = { 0 };
	uint64_t file_bytes = 0;

	if (!open_registry(options, PINS_READ, &registry))
		return EXIT_FAILED;
	vec_sort(&registry.files, by_path);
	vec_each (file, &registry.files)
		file_bytes += file->inner_bytes;
	(options->json ? print_json : print_text)(&registry, file_bytes,
						  registry_fixed_bytes(&registry));
	return EXIT_DONE;
}

const struct command command_list = {
	.name = "list",
	.summary = "Print what is loaded, and how full the maps are",
	.details =
		"A file's kernel bytes are those of its inner map. The total adds the maps that all files share.",
	.options = { PIN_OPTIONS, OPT_JSON },
	.run = run,
};
