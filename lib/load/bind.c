/* Gives a BPF object its maps and its struct deltac_config. */
#include "load/bind.h"

#include <deltac/internal/config.h>

#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode, on every kernel */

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
			 const struct map *inodes, struct deltac_error *err)
{
	struct bpf_map *settings = bpf_object__find_map_by_name(object, ".rodata.deltac");
	struct deltac_config config = { .layout = pins->layout->number };
	struct stat namespace;

	if (pins->arch != arch_of_host())
		return fail(err, DELTAC_MISMATCH, "these pins are not for this host's machine");
	if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != FIRST_PID_NAMESPACE)
		config.pid_namespace = namespace.st_ino;
	if (!settings || !bpf_object__find_map_by_name(object, "deltac_inodes") ||
	    bpf_map__set_initial_value(settings, &config, sizeof(config)) != 0)
		return fail(
			err, DELTAC_INVALID,
			"the BPF object is loaded already, or does not include this release's deltac/unwind.bpf.h");
	turn_off_tables(object);
	for (size_t role = 0; role <= (inodes ? MAP_RULES : MAP_NAMES); role++)
		if (pins_have(pins, role) && !share(object, &pins->maps[role], err))
			return false;
	return !inodes || share(object, inodes, err);
}

bool bind_object(struct bpf_object *object, struct loader *loader, const struct map *inodes,
		 struct deltac_error *err)
{
	if (!arch_of_host())
		return fail(err, DELTAC_UNSUITABLE, "this host's machine is not handled");
	return loader_refresh(loader, arch_of_host(), err) &&
	       bind_to_pins(object, &loader->registry.pins, inodes, err);
}
