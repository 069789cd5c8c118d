// Control flow as compilers make it.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	function leaf
leaf_entry: // expect: cfa=sp+0 ra=x30 fp=same
	add w0, w0, 1
	ret

// A table of bytes that count instructions.
	function switch
	stp x29, x30, [sp, -32]!
pushed: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	mov x29, sp
	cmp w0, 2
	b.hi 3f
	adrp x1, offsets
	add x1, x1, :lo12:offsets
	ldrb w1, [x1, w0, uxtw]
	adr x2, case_0
	add x1, x2, w1, sxtb 2
	br x1
case_0: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	bl leaf
3:
	ldp x29, x30, [sp], 32
popped: // expect: cfa=sp+0 ra=x30 fp=same
	ret
case_1: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	bl leaf
	b 3b
case_2: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	brk 1000
	.section .rodata
offsets:
	.byte 0, (case_1 - case_0) / 4, (case_2 - case_0) / 4
	.text

// A computed goto has no bound.
	function interpreter
	sub sp, sp, 48
	ldr x2, [x1], 8
	br x2
opcode_0: // expect: cfa=sp+48 ra=x30 fp=same
	ldr x2, [x1], 8
	br x2
opcode_1: // expect: cfa=sp+48 ra=x30 fp=same
	add sp, sp, 48
	ret

	function tail_calls
	paciasp
	str x30, [sp, -16]!
link_alone: // expect: cfa=sp+16 ra=[cfa-16] fp=same
	bl leaf
	cbz w0, 1f
	ldr x30, [sp], 16
	autiasp
direct_tail: // expect: cfa=sp+0 ra=x30 fp=same
	b only_jumped_to
second_exit: // expect: cfa=sp+16 ra=[cfa-16] fp=same
1:
	ldr x30, [sp], 16
	autiasp
indirect_tail: // expect: cfa=sp+0 ra=x30 fp=same
	br x16

	function only_jumped_to
	sub sp, sp, 64
	stp x29, x30, [sp, 48]
in_tail_callee: // expect: cfa=sp+64 ra=[cfa-8] fp=[cfa-16]
	bl leaf
	ldp x29, x30, [sp, 48]
slots_not_released: // expect: cfa=sp+64 ra=[cfa-8] fp=[cfa-16]
	add sp, sp, 64
	ret

	function hot
	str x30, [sp, -48]!
	cbnz w0, hot.cold
hot_again:
	ldr x30, [sp], 48
	ret
	.section .text.unlikely, "ax"
	.type hot.cold, %function
in_cold_part: // expect: cfa=sp+48 ra=[cfa-48] fp=same
hot.cold:
	bl leaf
	b hot_again
	.text

	function dies
	stp x29, x30, [sp, -16]!
calls_abort: // expect: cfa=sp+16 ra=[cfa-8] fp=[cfa-16]
	bl abort
after_abort: // expect: cfa=sp+0 ra=x30 fp=same
	mov w0, 0
	ret

	function calls_dies
	stp x29, x30, [sp, -32]!
calls_own: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	bl dies
after_own: // expect: cfa=sp+0 ra=x30 fp=same
	mov w0, 1
	ret

// Only the code after the call shows that it does not return.
	.globl calls_unknown

	function calls_unknown
	cbz w0, 1f
	stp x29, x30, [sp, -16]!
calls_import: // expect: cfa=sp+16 ra=[cfa-8] fp=[cfa-16]
	bl give_up
after_import: // expect: cfa=sp+0 ra=x30 fp=same
1:
	ret
