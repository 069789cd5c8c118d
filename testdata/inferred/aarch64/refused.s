// Code for which a rule would be a guess.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	.globl sound

	function sound
sound_entry: // expect: cfa=sp+0 ra=x30 fp=same
	ret

	function disagrees
	cbz w0, 1f
	sub sp, sp, 16
either_depth: // expect: none
1:
	add w0, w0, 1
	ret

	function grows
each_round: // expect: none
	str x0, [sp, -16]!
	cbnz x1, each_round
	brk 0

	function unbalanced
	sub sp, sp, 16
leaves_a_frame: // expect: none
	ret

	function loses_link
	blr x0
link_lost: // expect: none
	ret

	function switches
	mov sp, x0
on_other_stack: // expect: none
	blr x1
	brk 0

	function coroutine
	stp x29, x30, [sp, -16]!
	mov x2, sp
	str x2, [x0]
	ldr x2, [x1]
	mov sp, x2
resumed: // expect: none
	ldp x29, x30, [sp], 16
	ret

// This word would be a function: ret.
	.p2align 4
	.globl constants
	.type constants, %object
	.size constants, 4
constants: // expect: none
	.word 0xd65f03c0
	.p2align 4
text: // expect: none
	.ascii "Made by hand, version 1.0"
	.byte 0, 0, 0

// Haskell keeps its stack in x20, and jumps to continuations.
	function thunk
stack_check: // expect: none
	sub x17, x20, 16
	cmp x17, x28
	b.lo 1f
	str x22, [x20, -8]
	sub x20, x20, 16
	ldr x17, [x22]
	br x17
collects: // expect: none
1:
	ldr x17, [x19, -16]
	br x17

	function continuation
continues: // expect: none
	mov x22, 1
	ldr x17, [x20]
	br x17

// V8 pops its arguments, and its bytecode handlers run in the interpreter's frame.
	function builtin
	stp x29, x30, [sp, -16]!
	mov x29, sp
pops_arguments: // expect: none
	ldp x29, x30, [sp], 16
	add sp, sp, 16
	ret

	function bytecode_handler
dispatches: // expect: none
	ldrb w1, [x20, x19]
	ldr x2, [x21, x1, lsl 3]
	br x2
