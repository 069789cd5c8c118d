/* Input: a byte for the machine and the kind of section, and an .eh_frame or .debug_frame. */
#include "ehframe/ehframe.h"
#include "fuzz.h"

#define IS_DEBUG_FRAME 2
#define CODE_BYTES 0x11000 /* more than a page of rows */
#define TRAMPOLINE_EVERY 256

static const struct image *image_for(const struct arch *arch)
{
	static struct fixed {
		struct file file;
		struct image image;
	} images[2];
	static uint8_t code[CODE_BYTES];
	struct fixed *fixed = &images[arch == &arch_aarch64];
	scoped_free byte_vec elf = { 0 };
	struct deltac_error err;

	if (fixed->image.arch)
		return &fixed->image;
	for (size_t at = 0; at < sizeof(code); at += TRAMPOLINE_EVERY)
		memcpy(code + at, arch->sigreturn->bytes, arch->sigreturn->size);
	elf = fuzz_elf(arch, cursor_over(code, sizeof(code)), "", cursor_over(NULL, 0));
	require(file_from_memory(&fixed->file, elf.at, elf.len, "image", &err));
	require(image_open(&fixed->image, &fixed->file, &err));
	return &fixed->image;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(data, size);
	uint8_t first = cursor_u8(&c);
	bool is_eh = !(first & IS_DEBUG_FRAME);
	scoped_free byte_vec bytes = fuzz_copy(c);
	const struct ehframe_request request = {
		.image = image_for(fuzz_arch(first)),
		.section = &(struct frame_section){ .bytes = bytes,
						    .vaddr = is_eh ? FUZZ_TABLE_VADDR : 0,
						    .is_eh = is_eh },
		.source = is_eh ? DELTAC_FROM_EH_FRAME : DELTAC_FROM_DEBUG_FRAME,
	};
	scoped(table_free) struct table table = { 0 };
	struct deltac_error err;

	/* A damaged CIE or FDE is dropped and the rest compiled, so no input may fail. */
	require(ehframe_compile(&request, &table, &err));
	check_table(&table, request.image);
	return 0;
}
