/*
 * Opens deltac's own BPF objects so that their CO-RE relocations are quick. libbpf searches all of
 * the kernel's BTF once for each type that an object names, which takes longer than the rest of
 * a load. It is given a minimal BTF in its place, as `bpftool gen min_core_btf` would make.
 *
 * Offsets, sizes, the existence of types and fields, and the values of enums come out the same.
 * The kernel's IDs of types, what pointers point to, and the types of modules are lost.
 */
#ifndef LOAD_KERNEL_TYPES_H
#define LOAD_KERNEL_TYPES_H

#include <bpf/libbpf.h>

/*
 * Like bpf_object__open_mem. Sets *types_fd, also after a failure, to -1 or to a descriptor that
 * the caller closes once the object is loaded.
 */
struct bpf_object *open_with_kernel_types(const void *bytes, size_t size, int *types_fd);

#endif
