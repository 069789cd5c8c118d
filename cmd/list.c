/* `deltac list`: prints the loaded files, and the use and memory of the maps. */
#include "loaded.h"
#include "pins/inodes.h"
#include "pins/watch_status.h"
#include "process/procfs.h"

struct listing {
	struct registry registry;
	u64_vec inode_files; /* sorted: a file's key for each of its inodes */
	struct watch_report watch;
	uint64_t file_bytes, fixed_bytes;
};

static void listing_free(struct listing *listing)
{
	registry_close(&listing->registry);
	vec_free(&listing->inode_files);
	vec_free(&listing->watch.refusals);
}

static size_t count_inodes(const struct listing *listing, uint64_t key)
{
	return vec_count_up_to(&listing->inode_files, key) -
	       (key ? vec_count_up_to(&listing->inode_files, key - 1) : 0);
}

static int by_path(const void *a, const void *b)
{
	int order = strcmp(((const struct loaded_file *)a)->path,
			   ((const struct loaded_file *)b)->path);

	return order ? order : compare_u64(a, b);
}

static json_t *json_file(const struct listing *listing, const struct loaded_file *file)
{
	json_t *item =
		json_pack("{s:o, s:o, s:o, s:o, s:i, s:i, s:i, s:I}", "path", json_name(file->path),
			  "id", json_key(file->key), "digest", json_key(file->digest), "sources",
			  json_sources(file->sources), "revision", file->revision, "rows",
			  file->rows, "pages", file->pages, "kernel_bytes", file->inner_bytes);

	if (pins_have(&listing->registry.pins, MAP_INODES))
		json_merged(item,
			    json_pack("{s:I, s:b}", "inodes", count_inodes(listing, file->key),
				      "by_watch", !!(file->flags & LOADED_BY_WATCH)));
	return item;
}

static json_t *json_watch(const struct watch_report *watch)
{
	json_t *refused = json_array();

	vec_each (refusal, &watch->refusals)
		json_array_append_new(refused,
				      json_pack("{s:o, s:o}", "path", json_name(refusal->path),
						"cause", json_name(refusal->cause)));
	return json_pack("{s:b, s:o?, s:o?, s:o}", "alive", watch->is_alive, "pid",
			 watch->is_alive ? json_integer(watch->watcher.pid) : NULL, "max_bytes",
			 watch->is_alive ? json_integer((json_int_t)watch->watcher.max_bytes)
					 : NULL,
			 "not_loaded", refused);
}

static json_t *json_inodes(const struct listing *listing)
{
	const struct pins *pins = &listing->registry.pins;

	if (!pins->arch || !pins_have(pins, MAP_INODES))
		return json_object();
	return json_pack("{s:{s:I, s:i, s:b}, s:o}", "inodes", "used", listing->inode_files.len,
			 "capacity", DELTAC_MAX_INODES, "vdso", inodes_have_vdso(pins), "watch",
			 json_watch(&listing->watch));
}

static void print_json(const struct listing *listing)
{
	const struct registry *registry = &listing->registry;
	const struct pins *pins = &registry->pins;
	json_t *maps = json_array();

	report_begin("files");
	vec_each (file, &registry->files)
		report_item(json_file(listing, file));
	for (size_t role = 0; pins->arch && role <= MAP_RULES; role++)
		if (pins_have(pins, role))
			json_array_append_new(
				maps, json_pack("{s:s, s:I, s:I}", "name", pins->maps[role].name,
						"used", registry_use(registry, role), "capacity",
						(json_int_t)pins->maps[role].shape.capacity));
	report_end(json_merged(json_pack("{s:o, s:b, s:s?, s:s?, s:I, s:I, s:o}", "pin_dir",
					 json_name(pins->dir), "outdated", pins->is_outdated,
					 "layout", pins->arch ? pins->layout->name : NULL,
					 "machine", pins->arch ? pins->arch->name : NULL,
					 "kernel_bytes", listing->file_bytes + listing->fixed_bytes,
					 "fixed_bytes", listing->fixed_bytes, "maps", maps),
			       json_inodes(listing)));
}

static void print_map(const struct map *map, size_t used)
{
	printf("%-26s %9zu %9u %8s\n", map->name, used, map->shape.capacity,
	       percent(used, map->shape.capacity).text);
}

static void print_inodes(const struct listing *listing)
{
	const struct pins *pins = &listing->registry.pins;
	size_t without = 0;

	print_map(&pins->maps[MAP_INODES], listing->inode_files.len);
	vec_each (file, &listing->registry.files)
		without += !count_inodes(listing, file->key) && strcmp(file->path, VDSO_NAME) != 0;
	if (without)
		printf("\ndeltac_trace cannot find %zu of these files: load them by their paths.\n",
		       without);
}

static void print_watch(const struct watch_report *watch)
{
	if (watch->is_alive)
		printf("\nA watcher is alive, as process %u, with --max-memory %" PRIu64 ".\n",
		       watch->watcher.pid, watch->watcher.max_bytes);
	else
		printf("\nNo watcher is running; `deltac watch` would load each file as it is run.\n");
	if (watch->refusals.len)
		printf("It could not load:\n");
	vec_each (refusal, &watch->refusals)
		print_line("  %s: %s", refusal->path, refusal->cause);
}

static void print_text(const struct listing *listing)
{
	const struct registry *registry = &listing->registry;
	const struct pins *pins = &registry->pins;

	if (!pins->arch) {
		print_line("%s: %s", pins->dir,
			   pins->is_outdated ? OUTDATED_PINS : "no maps; `deltac load` makes them");
		return;
	}
	print_line("%s (%s, %s): %zu file%s in %" PRIu64 " kernel bytes", pins->dir,
		   pins->layout->name, pins->arch->name, registry->files.len,
		   plural(registry->files.len), listing->file_bytes + listing->fixed_bytes);
	if (registry->files.len)
		printf("\n%-16s %9s %12s  %s\n", "ID", "ROWS", "KERNEL BYTES", "FILE");
	vec_each (file, &registry->files)
		print_line(KEY_FORMAT " %9u %12" PRIu64 "  %s", file->key, file->rows,
			   file->inner_bytes, file->path);
	printf("\n%-26s %9s %9s\n", "MAP", "USED", "CAPACITY");
	for (size_t role = 0; role <= MAP_RULES; role++)
		if (pins_have(pins, role))
			print_map(&pins->maps[role], registry_use(registry, role));
	if (pins_have(pins, MAP_INODES))
		print_inodes(listing);
	printf("\nThese maps and the loader's records take %" PRIu64 " of the kernel bytes.\n",
	       listing->fixed_bytes);
	if (pins->layout == &layout_native)
		print_watch(&listing->watch);
}

static enum exit_status run(const struct options *options)
{
	scoped(listing_free) struct listing listing = { 0 };
	scoped(inode_vec_free) inode_vec inodes = { 0 };
	struct registry *registry = &listing.registry;
	struct deltac_error err;

	if (!open_registry(options, PINS_READ, registry))
		return EXIT_FAILED;
	if (!registry_read_slots(registry, &err) || !inodes_list(&registry->pins, &inodes, &err) ||
	    !watch_status_read(&registry->pins, &listing.watch, &err))
		return status_of(print_error(registry->pins.dir, &err));
	vec_each (inode, &inodes)
		if (!vec_push(&listing.inode_files, inode->entry.file))
			return status_of(print_no_memory());
	vec_sort(&listing.inode_files, compare_u64);
	vec_sort(&registry->files, by_path);
	vec_each (file, &registry->files)
		listing.file_bytes += file->inner_bytes;
	listing.fixed_bytes = registry_fixed_bytes(registry, inodes.len);
	(options->json ? print_json : print_text)(&listing);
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
