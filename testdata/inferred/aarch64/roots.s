// The entry, a new thread and a signal return, much as musl has them.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	.globl _start

	function _start
entry: // expect: stop
	mov x29, 0
	mov x30, 0
	mov x0, sp
	and sp, x0, -16
entry_jump: // expect: stop
	b start_c

	function start_c
	stp x29, x30, [sp, -16]!
below_entry: // expect: cfa=sp+16 ra=[cfa-8] fp=[cfa-16]
	blr x1
	brk 0

	function clone
	mov x8, 220
before_clone: // expect: cfa=sp+0 ra=x30 fp=same
	svc 0
either_thread: // expect: none
	cbz x0, child
parent: // expect: cfa=sp+0 ra=x30 fp=same
	ret
child: // expect: stop
	ldp x1, x0, [sp], 16
child_call: // expect: stop
	blr x1
	mov x8, 93
	svc 0
	.p2align 4
before_restorer: // expect: signal
	nop
restorer: // expect: signal
	mov x8, 139
restorer_call: // expect: signal
	svc 0
