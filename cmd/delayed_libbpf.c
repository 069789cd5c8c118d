/* The functions of libbpf that the command uses, each with its result and its parameters. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>

#include "delayed.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(bpf_iter_create, int, int) \
	X(bpf_link__destroy, int, struct bpf_link *) \
	X(bpf_link__fd, int, const struct bpf_link *) \
	X(bpf_map__reuse_fd, int, struct bpf_map *, int) \
	X(bpf_map__set_autocreate, int, struct bpf_map *, bool) \
	X(bpf_map__set_initial_value, int, struct bpf_map *, const void *, size_t) \
	X(bpf_map_create, int, enum bpf_map_type, const char *, __u32, __u32, __u32, \
	  const struct bpf_map_create_opts *) \
	X(bpf_map_delete_batch, int, int, const void *, __u32 *, \
	  const struct bpf_map_batch_opts *) \
	X(bpf_map_delete_elem, int, int, const void *) \
	X(bpf_map_get_fd_by_id, int, __u32) \
	X(bpf_map_get_next_key, int, int, const void *, void *) \
	X(bpf_map_lookup_batch, int, int, void *, void *, void *, void *, __u32 *, \
	  const struct bpf_map_batch_opts *) \
	X(bpf_map_lookup_elem, int, int, const void *, void *) \
	X(bpf_map_update_batch, int, int, const void *, const void *, __u32 *, \
	  const struct bpf_map_batch_opts *) \
	X(bpf_map_update_elem, int, int, const void *, const void *, __u64) \
	X(bpf_obj_get_info_by_fd, int, int, void *, __u32 *) \
	X(bpf_obj_get_opts, int, const char *, const struct bpf_obj_get_opts *) \
	X(bpf_obj_pin, int, int, const char *) \
	X(bpf_object__btf, struct btf *, const struct bpf_object *) \
	X(bpf_object__close, void, struct bpf_object *) \
	X(bpf_object__find_map_by_name, struct bpf_map *, const struct bpf_object *, \
	  const char *) \
	X(bpf_object__find_map_fd_by_name, int, const struct bpf_object *, const char *) \
	X(bpf_object__find_program_by_name, struct bpf_program *, const struct bpf_object *, \
	  const char *) \
	X(bpf_object__load, int, struct bpf_object *) \
	X(bpf_object__next_program, struct bpf_program *, const struct bpf_object *, \
	  struct bpf_program *) \
	X(bpf_object__open_mem, struct bpf_object *, const void *, size_t, \
	  const struct bpf_object_open_opts *) \
	X(bpf_prog_test_run_opts, int, int, struct bpf_test_run_opts *) \
	X(bpf_program__attach, struct bpf_link *, const struct bpf_program *) \
	X(bpf_program__attach_iter, struct bpf_link *, const struct bpf_program *, \
	  const struct bpf_iter_attach_opts *) \
	X(bpf_program__autoload, bool, const struct bpf_program *) \
	X(bpf_program__fd, int, const struct bpf_program *) \
	X(bpf_program__insn_cnt, size_t, const struct bpf_program *) \
	X(bpf_program__insns, const struct bpf_insn *, const struct bpf_program *) \
	X(bpf_program__name, const char *, const struct bpf_program *) \
	X(bpf_program__section_name, const char *, const struct bpf_program *) \
	X(bpf_program__set_autoload, int, struct bpf_program *, bool) \
	X(bpf_program__set_insns, int, struct bpf_program *, struct bpf_insn *, size_t) \
	X(btf__name_by_offset, const char *, const struct btf *, __u32) \
	X(btf__raw_data, const void *, const struct btf *, __u32 *) \
	X(btf__resolve_size, __s64, const struct btf *, __u32) \
	X(btf__resolve_type, int, const struct btf *, __u32) \
	X(btf__type_by_id, const struct btf_type *, const struct btf *, __u32) \
	X(libbpf_register_prog_handler, int, const char *, enum bpf_prog_type, \
	  enum bpf_attach_type, const struct libbpf_prog_handler_opts *) \
	X(ring_buffer__add, int, struct ring_buffer *, int, ring_buffer_sample_fn, void *) \
	X(ring_buffer__consume, int, struct ring_buffer *) \
	X(ring_buffer__epoll_fd, int, const struct ring_buffer *) \
	X(ring_buffer__free, void, struct ring_buffer *) \
	X(ring_buffer__new, struct ring_buffer *, int, ring_buffer_sample_fn, void *, \
	  const struct ring_buffer_opts *)
/* clang-format on */

#define ALL_FUNCTIONS(X) FUNCTIONS(X) X(libbpf_num_possible_cpus) X(libbpf_set_print)

LAZY_LIBRARY(libbpf, "libbpf.so.1", ALL_FUNCTIONS);

static void load_once(void)
{
	delayed_open_or_exit(&libbpf_library);
	/* libbpf's log, with the verifier's, is for developers. */
	if (!getenv("DELTAC_LIBBPF_LOG"))
		libbpf.libbpf_set_print(NULL);
}

static void load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
}

int libbpf_num_possible_cpus(void)
{
	load();
	return libbpf.libbpf_num_possible_cpus();
}

#define FORWARD(...) DELAYED_FUNCTION(load, libbpf, __VA_ARGS__)
FUNCTIONS(FORWARD)
