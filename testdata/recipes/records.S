// Three functions and a table written byte by byte. Macros replace parts of the middle one's CIE
// and FDE. The section is renamed after linking, so that the linker mends nothing.
#ifndef BEFORE
#define BEFORE
#endif
#ifndef VERSION
#define VERSION 1
#endif
#ifndef AUGMENTATION
#define AUGMENTATION "zR"
#endif
#ifndef HEAD
#define HEAD .long 1f - . - 4; .long . - odd_cie
#endif
#ifndef RANGE
#define RANGE .long middle - ., last - middle
#endif
#ifndef PROGRAM
#define PROGRAM
#endif

	.macro cie version, augmentation
	.long 1f - . - 4, 0
	.byte \version
	.asciz "\augmentation"
	.byte 1, 0x78, 16		// alignment factors, and the return address's column
	.byte 1, 0x1b			// pointers are relative and take four bytes
	.byte 0x0c, 7, 8, 0x90, 1	// cfa=rsp+8 ra=[cfa-8]
	.balign 4, 0
1:
	.endm

	.macro fde start, end
	.long 1f - . - 4
	.long . - plain_cie
	.long \start - ., \end - \start
	.byte 0, 0x41, 0x0e, 16
	.balign 4, 0
1:
	.endm

	.macro function name
\name:	push %rax
\name\()_body:
	call *%rdi
	ud2
	.endm

	.text
	function first
	function middle
	function last
end:

	.section .table, "a"
plain_cie:
	cie 1, "zR"
odd_cie:
	cie VERSION, AUGMENTATION
	fde first, middle
	BEFORE
	HEAD
	RANGE
	.byte 0, 0x41, 0x0e, 16
	PROGRAM
	.balign 4, 0
1:
	fde last, end
