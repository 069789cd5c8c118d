/* Fills deltac_processes, and gives a BPF object its maps and its struct deltac_config. */
#include "load/bind.h"

#define MAX_PROCESSES 32768
#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode, on every kernel */

bool processes_create(struct map *processes, struct deltac_error *err)
{
	*processes = (struct map){
		.name = "deltac_processes",
		.shape = { BPF_MAP_TYPE_HASH, 4, sizeof(struct deltac_process), MAX_PROCESSES,
			   BPF_F_NO_PREALLOC },
	};
	return map_create(processes, err);
}

bool processes_put(const struct map *processes, pid_t pid, const struct space *space,
		   struct deltac_error *err)
{
	struct deltac_process record = { 0 };
	struct process_start start;

	if (!process_read_start(pid, &start, err))
		return false;
	record.stack_top = start.stack_top;
	record.code_start = start.code_start;
	vec_each (region, &space->regions)
		if ((!region->object || region->object->loaded_key) &&
		    record.count < DELTAC_MAX_MAPPINGS)
			record.ranges[record.count++] = (struct deltac_code_range){
				region->start, region->end, region->bias,
				region->object ? region->object->loaded_key : 0
			};
	return map_write(processes, &pid, &record, 1, err);
}

void processes_remove(const struct map *processes, pid_t pid)
{
	bpf_map_delete_elem(processes->fd, &pid);
}

static bool share(struct bpf_object *object, const struct map *ours, struct deltac_error *err)
{
	struct bpf_map *theirs = bpf_object__find_map_by_name(object, ours->name);

	return !theirs ||
	       (bpf_map__set_autocreate(theirs, true) == 0 &&
		bpf_map__reuse_fd(theirs, ours->fd) == 0) ||
	       fail_errno(err, "cannot give map %s to the BPF object", ours->name);
}

/*
 * Keeps libbpf from creating the placeholder maps of any layout. It makes the instructions
 * that use them invalid, which is harmless: the verifier sees that they are never reached.
 */
static void turn_off_tables(struct bpf_object *object)
{
	for (const struct layout *const *layout = layouts; *layout; layout++) {
		struct map maps[MAP_ROLES] = { 0 };

		(*layout)->describe(&(struct capacities){ 0 }, maps);
		for (size_t role = 0; role < MAP_ROLES; role++) {
			struct bpf_map *map = bpf_object__find_map_by_name(object, maps[role].name);

			if (*maps[role].name && map)
				bpf_map__set_autocreate(map, false);
		}
	}
}

static bool bind_to_pins(struct bpf_object *object, const struct pins *pins,
			 const struct map *processes, struct deltac_error *err)
{
	struct bpf_map *settings = bpf_object__find_map_by_name(object, ".rodata.deltac");
	struct deltac_config config = { .layout = pins->layout->number,
					.arch = pins->arch->number };
	struct stat namespace;

	if (pins->arch != arch_of_host())
		return fail(err, DELTAC_MISMATCH, "these pins are not for this host's machine");
	if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE)
		config.pid_namespace = namespace.st_ino;
	if (!settings || bpf_map__set_initial_value(settings, &config, sizeof(config)) != 0)
		return fail(
			err, DELTAC_INVALID,
			"the BPF object is loaded already, or does not include deltac/unwind.bpf.h");
	turn_off_tables(object);
	for (size_t role = 0; role <= MAP_RULES; role++)
		if (pins_have(pins, role) && !share(object, &pins->maps[role], err))
			return false;
	return !processes || share(object, processes, err);
}

bool bind_object(struct bpf_object *object, struct loader *loader, const struct map *processes,
		 struct deltac_error *err)
{
	if (!arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	return loader_refresh(loader, arch_of_host(), err) &&
	       bind_to_pins(object, &loader->registry.pins, processes, err);
}
