/*
 * relocate whole|minimal OBJECT PROGRAM: loads the program with all of the kernel's BTF, or with
 * what load/kernel_types.h leaves of it. Prints the size of that, and the program's tag, which is
 * the kernel's hash of its instructions.
 */
#include <bpf/bpf.h>

#include "base/file.h"
#include "layout/layout.h"
#include "load/kernel_types.h"

/* The objects declare their maps of maps only as placeholders. */
static bool give_tables(struct bpf_object *object)
{
	struct map maps[MAP_ROLES] = { 0 };
	struct deltac_error err;
	struct bpf_map *map;

	layout_native.describe(&(struct capacities){ 0 }, maps);
	if (!map_create(&maps[MAP_OUTER], &err))
		return false;
	bpf_object__for_each_map(map, object) if (bpf_map__type(map) == BPF_MAP_TYPE_HASH_OF_MAPS &&
						  bpf_map__reuse_fd(map, maps[MAP_OUTER].fd) !=
							  0) return false;
	return true;
}

int main(int argc, char **argv)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	scoped_free byte_vec bytes = { 0 };
	struct bpf_program *program, *wanted;
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	scoped_fd int types_fd = -1;
	struct bpf_object *object;
	struct deltac_error err;

	if (argc != 4 || !file_open(&file, argv[2], &err) ||
	    !file_read_vec(&file, 0, file_size(&file), &bytes, &err))
		return 2;
	object = strcmp(argv[1], "whole") == 0
			 ? bpf_object__open_mem(bytes.at, bytes.len, NULL)
			 : open_with_kernel_types(bytes.at, bytes.len, &types_fd);
	wanted = object ? bpf_object__find_program_by_name(object, argv[3]) : NULL;
	if (!wanted || !give_tables(object))
		return 1;
	bpf_object__for_each_program(program, object)
		bpf_program__set_autoload(program, program == wanted);
	if (bpf_object__load(object) != 0 ||
	    bpf_obj_get_info_by_fd(bpf_program__fd(wanted), &info, &size) != 0)
		return 1;
	printf("%ld ", types_fd < 0 ? 0 : (long)lseek(types_fd, 0, SEEK_END));
	for (size_t i = 0; i < sizeof(info.tag); i++)
		printf("%02x", info.tag[i]);
	bpf_object__close(object);
	return 0;
}
