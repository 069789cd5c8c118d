// Frames whose size is not fixed, or is reached in steps.
	.macro function name
	.p2align 4
	.type \name, %function
\name:
	.endm
	.text
	function leaf
	ret

	function alloca
	stp x29, x30, [sp, -32]!
fp_pushed: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	mov x29, sp
	sub sp, sp, x0
allocated: // expect: cfa=x29+32 ra=[cfa-24] fp=[cfa-32]
	bl leaf
	mov sp, x29
	ldp x29, x30, [sp], 32
left: // expect: cfa=sp+0 ra=x30 fp=same
	ret

	function realigns
	stp x29, x30, [sp, -16]!
	mov x29, sp
	sub x9, sp, 112
	and sp, x9, -64
realigned: // expect: cfa=x29+16 ra=[cfa-8] fp=[cfa-16]
	bl leaf
	mov sp, x29
	ldp x29, x30, [sp], 16
realigned_return: // expect: cfa=sp+0 ra=x30 fp=same
	ret

	function large
	mov x12, 0x1170
	movk x12, 1, lsl 16
	sub sp, sp, x12
	stp x29, x30, [sp]
large_body: // expect: cfa=sp+70000 ra=[cfa-69992] fp=[cfa-70000]
	bl leaf
	ldp x29, x30, [sp]
	mov x12, 0x1170
	movk x12, 1, lsl 16
	add sp, sp, x12
large_return: // expect: cfa=sp+0 ra=x30 fp=same
	ret

	function probe_loop
	sub x12, sp, 0x100000
1:
	sub sp, sp, 0x10000
probing: // expect: cfa=x12+1048576 ra=x30 fp=same
	str xzr, [sp, 1024]
	cmp sp, x12
	b.ne 1b
probed: // expect: cfa=sp+1048576 ra=x30 fp=same
	add sp, sp, 0x100000
	ret

// The frame record is read back, and then sp rises past it from an unknown depth.
	function restores_then_rises
	stp x29, x30, [sp, -16]!
	mov x29, sp
	sub sp, sp, x0
	add x9, x29, 16
	ldp x29, x30, [x29]
	mov sp, x9
record_is_below_sp: // expect: cfa=sp+0 ra=x30 fp=same
	ret

// A rule that names a scratch register ends when that is overwritten.
	function moves_link
	mov x9, x30
	mov x10, x30
	mov x30, 0
link_in_x9: // expect: cfa=sp+0 ra=x9 fp=same
	mov x9, 0
link_in_x10: // expect: cfa=sp+0 ra=x10 fp=same
	mov x30, x10
	ret

	function calls_mover
	stp x29, x30, [sp, -16]!
	bl moves_link
	ldp x29, x30, [sp], 16
	ret
