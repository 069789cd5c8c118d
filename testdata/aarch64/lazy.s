// A shared object that is also a program. It needs no C library, and binds one call lazily.
	.section .interp, "a"
	.asciz "/lib/ld-linux-aarch64.so.1"

	.text
	.globl _start
	.type _start, %function
_start:
	.cfi_startproc
	.cfi_undefined x30
root: // expect: stop
	bl bound_lazily
	mov x8, 93 // exit
	svc 0
	.cfi_endproc

	.globl bound_lazily
	.type bound_lazily, %function
bound_lazily:
	.cfi_startproc
leaf: // expect: cfa=sp+0 ra=x30 fp=same
	mov x0, 0
	ret
	.cfi_endproc
