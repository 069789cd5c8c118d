/* For a .S file: makes a built file into read-only data, from `name` to `name`_end. */
#ifndef BASE_EMBED_H
#define BASE_EMBED_H

/* clang-format off */
#define EMBED(name, path)          \
	.section .rodata;          \
	.balign 8;                 \
	.globl name, name##_end;   \
	.hidden name, name##_end;  \
	name: .incbin path;        \
	name##_end:;               \
	.section .note.GNU-stack, "", %progbits
/* clang-format on */

#endif
